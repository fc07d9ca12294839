# Most targets need only Go and make. test-race also needs a C compiler, and e2e-tools needs git.

export CGO_ENABLED := 0

# `make image` builds for ARCH, and pushes if IMAGE is registry/repository:tag.
ARCH ?= $(shell go env GOARCH)
export IMAGE ?=
# `make dist` builds for PLATFORMS, and pushes likewise.
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
VERSION ?= $(shell git describe --tags --exact-match 2>/dev/null || echo v0.0.0-dev)
IMAGE_PROGRAMS := $(filter-out kubectl-baton,$(notdir $(wildcard cmd/*)))

# The modules in test/tools/apps/ are left out, so that CI never downloads them.
MODULES := . $(patsubst %/go.mod,%,$(wildcard test/tools/*/go.mod))
# The other modules only pin a program's version.
SOURCE_MODULES := . test/tools/image
# Each of these is one short file that starts another project's code. The linters that analyse all of a
# module's dependencies would take minutes on them, so they get only the others, and go vet.
WRAPPER_MODULES := test/tools/certmanager test/tools/etcd test/tools/flux

# The race detector has nothing to find in these packages, and their tests do not depend on real time.
# pkg/policy is here because it tests limits on CPU time and memory, which the race detector would distort.
PURE_PACKAGES := /pkg/(core|workload)(/|$$)|/pkg/policy$$|/test/(imports|model|mutation|simulation|tools)(/|$$)
# The enforcement tests take longest and mostly wait, so they start first.
RACE_PACKAGES = ./test/enforce $(shell go list ./... | grep -vE '$(PURE_PACKAGES)|/test/(e2e|enforce)$$')

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: bench bench-nodes chaos fuzz help build tools demo test test-unit test-pure race-build test-race e2e-tools test-e2e node-tools test-nodes test-apps simulate mutate lint generate check-generated image dist

help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the programs into bin/.
	@echo "Building bin/; the first time takes minutes"
	go build -o bin/ ./cmd/... ./test/cmd/...

tools: ## Put Kubernetes, etcd and kwok in the user's cache directory.
	@go run ./test/tools/install

demo: build tools ## Show a broken standby, a partition, waves and a failover on three local clusters.
	@bin/sandbox demo

test: test-e2e test-unit ## Run all the tests.

test-unit: test-pure test-race ## Run all but the end-to-end tests.

test-pure: ## Run the tests that keep no real time, such as the simulation and the model.
	go test -timeout 40m $$(go list ./... | grep -E '$(PURE_PACKAGES)')
	go -C test/tools/image test -timeout 40m ./...

# This compiles what test-race needs into the build cache, and links and runs nothing.
race-build:
	@CGO_ENABLED=1 go list -race -export -deps -test $(RACE_PACKAGES) >/dev/null

test-race: build tools ## Run the other unit tests and the enforcement tests, under the race detector.
	CGO_ENABLED=1 go test -race -vet off -timeout 20m -p 4 $(RACE_PACKAGES)

e2e-tools: tools
	@go run ./test/tools/install -release
	go -C test/tools/flux build -o ../../../bin/flux-reconcile .

test-e2e: build e2e-tools ## Run the end-to-end tests, which keep real time and so need the CPU to themselves.
	go test -timeout 30m -count 1 -parallel 4 ./test/e2e

node-tools: tools image
	@go run ./test/tools/install -node
	go build -ldflags '-s -w' -o bin/nodes/ ./test/nodes/cmd/...
	GOARCH=s390x go build -ldflags '-s -w' -o bin/nodes/foreign ./test/nodes/cmd/pause
	go -C test/tools/certmanager build -ldflags '-s -w' -o ../../../bin/nodes/ .
	install -D -m 644 -t bin/nodes/crds "$$(go -C test/tools/certmanager list -m -f '{{.Dir}}' github.com/cert-manager/cert-manager)"/deploy/crds/cert-manager.io_*

test-nodes: build node-tools ## Install Baton on three clusters with real kubelets, and break them. Needs Linux and root.
	@go run ./test/tools/install -scenarios '$(or $(RUN),.)'
	go test -tags nodes ./test/nodes -v -count 1 -timeout $(if $(KEEP),0 -keep,40m) -run 'TestNodes/$(RUN)'

test-apps: build node-tools ## Run other projects' controllers on real kubelets, or only the suites that match RUN. Needs Linux and root.
	@go run ./test/tools/install -apps '$(or $(RUN),.)'
	go build -tags apps -ldflags '-s -w' -o bin/apps/ ./test/apps/cmd/...
	go test -tags apps ./test/apps/commits
	go test -tags apps ./test/apps -v -count 1 -timeout $(if $(KEEP),0 -keep,90m) -run 'TestApps/$(RUN)'

simulate: ## Run a million simulated schedules of faults on all cores, or SCHEDULES of them.
	go test ./test/simulation -v -count 1 -timeout 0 -run TestRandomSchedules -schedules $(or $(SCHEDULES),1000000)

chaos: build tools ## Inject 100 seeded faults into a sandbox, or FAULTS of them from SEED.
	go test ./test/e2e -v -count 1 -timeout 0 -run TestChaos -faults $(or $(FAULTS),100) -seed $(or $(SEED),1)

# By default Go spends up to a minute on shrinking each new input, which would be most of the run.
FUZZ = go test -run '^$$' -fuzztime $(or $(FUZZTIME),10m) -fuzzminimizetime 10x

fuzz: ## Fuzz what the mesh, the guard and the verdicts read from the network, for 10m or FUZZTIME each.
	$(FUZZ) -fuzz FuzzMesh ./pkg/gossip/agent
	$(FUZZ) -fuzz FuzzGuard ./pkg/guard/server
	$(FUZZ) -fuzz FuzzVerdicts ./pkg/verdictrpc

bench: build tools ## Measure each path beside its baseline, or only those that match RUN. Only RUN starts the long ones.
	go test ./test/bench -v -run '^$$' -bench $(if $(RUN),'$(RUN)',. -skip 'Soak|LossyLink|Lapse|LargeFleet' -workloads 0) -benchtime 1x -timeout 0 -out "$$PWD/bin" -minutes $(or $(MINUTES),30)

bench-nodes: build node-tools ## Time a move on real kubelets, ten times or ROUNDS, or only the cases that match RUN. Needs Linux and root.
	go test -tags nodes ./test/nodes -v -run '^$$' -bench 'Outage/$(RUN)' -benchtime 1x -timeout 0 -rounds $(or $(ROUNDS),10)

mutate: tools ## Remove each safety rule in turn, and require that a test fails.
	go test ./test/mutation -v -count 1 -timeout 0 -mutate

lint: ## Run go vet, golangci-lint and regal.
	for m in $(SOURCE_MODULES); do (cd $$m && go vet ./... && golangci-lint run --allow-serial-runners ./...) || exit; done
	for m in $(WRAPPER_MODULES); do (cd $$m && go vet ./... && golangci-lint run --allow-serial-runners --disable govet,staticcheck,unused,exhaustive ./...) || exit; done
	regal lint policies

generate: ## Write the deep-copy methods, the CRDs, and the API and CLI references.
	"$$(go -C test/tools/controller-gen tool -n controller-gen)" object crd:allowDangerousTypes=true paths=./pkg/api/... output:crd:dir=manifests/base/crds
	go run ./test/tools/reference

check-generated: ## Fail if a generated file or a go.mod is out of date.
	@before=$$(mktemp -d) && trap 'rm -rf "$$before"' EXIT && cp -R pkg/api manifests/base/crds docs "$$before" && \
		$(MAKE) --no-print-directory generate && diff -ru "$$before/api" pkg/api && diff -ru "$$before/crds" manifests/base/crds && diff -ru "$$before/docs" docs
	for m in $(MODULES); do go -C $$m mod tidy -diff || exit; done

image: ## Write dist/baton.tar, and push it if IMAGE=registry/repository:tag is given.
	GOOS=linux GOARCH=$(ARCH) go build -ldflags '-s -w' -o dist/$(ARCH)/ $(addprefix ./cmd/,$(IMAGE_PROGRAMS))
	go -C test/tools/image run . -tar ../../../dist/baton.tar -push "$$IMAGE" $(addprefix ../../../dist/$(ARCH)/,$(IMAGE_PROGRAMS))

dist: ## Write a release to dist/VERSION/: the plugin, the image, the witness, the manifest, the chart and checksums.
	go run ./test/tools/dist -version '$(VERSION)' -platforms '$(PLATFORMS)' -push "$$IMAGE" -programs '$(IMAGE_PROGRAMS)' -trimpath
