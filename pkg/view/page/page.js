"use strict";

const refreshMillis = 2000;
const timeoutMillis = 5000;

// Only the parts that changed are replaced, so that a selection or a scroll in the others is kept.
async function refresh() {
  let lost = false;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(timeoutMillis) });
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
  setTimeout(refresh, refreshMillis);
}

setTimeout(refresh, refreshMillis);
