"use strict";

const every = 2000;
const patience = 5000;

// Only the parts that changed are replaced, so that a selection or a scroll in the others lasts.
async function refresh() {
  let lost = false;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(patience) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    lost = !response.ok || !fresh.getElementById("summary");
    if (!lost) {
      document.title = fresh.title;
      for (const part of fresh.querySelectorAll("main [id]")) {
        const old = document.getElementById(part.id);
        if (!old.isEqualNode(part)) old.replaceWith(part);
      }
    }
  } catch {
    lost = true;
  }
  document.getElementById("lost").hidden = !lost;
  if (lost) document.title = "Baton does not answer";
  setTimeout(refresh, every);
}

setTimeout(refresh, every);
