package mutation

var controllerMutants = []mutant{
	{"a label on a bare pod releases its guard", "pkg/workload/desired.go", "|| !byLabels)", "|| !byLabels || true)", "./test/enforce", "TestALabelOnAPodDoesNot"},
	{"Baton's account creates a Job from any other", "pkg/workload/steps.go", "!step.IsStep() || ", "", "./test/enforce", "TestBatonsAccountCreatesOnlyRunsOfStepJobs"},
	{"another webhook's change makes Baton's policy refuse a restore", "pkg/webhook/writer/confined.go", "metav1.FieldValidationIgnore", "metav1.FieldValidationWarn", "./test/enforce", "TestAWebhookThatChangesEveryWrite"},
	{"a primary whose fence is refused runs on", "pkg/webhook/reconcile/databases.go", "\t\t\tp.deleteDatabasePods(m)\n", "", "./test/enforce", "TestADatabaseWhoseFenceIsRefused"},
	{"a write that is sent again loses its precondition", "pkg/workload/written.go", `path("metadata.resourceVersion"), `, "", "./test/enforce", "TestAWebhookThatChangesEveryWrite"},
	{"a rehearsal passes though the restore would be refused", "pkg/webhook/rehearsal/run.go", " r.checkRestore(ctx),", "", "./test/enforce", "TestARehearsalFindsARestore"},
	{"a pull takes the quota of a workload that is not rehearsed", "pkg/webhook/rehearsal/pull.go", "m.Template != nil &&", "!m.Settings.NoRehearsal &&", "./test/enforce", "TestImagesArePulledOnEveryLikelyNode"},
	{"Baton undoes a change that the operator's webhook must make", "pkg/workload/written.go", "anyWrite, k.OperatorFields", "anyWrite", "./test/enforce", "TestCloudNativePGsWebhookMayChange"},
	{"a scaler's target inherits no group", "pkg/webhook/cache/inherit.go", "relatives = append(relatives, e.Ref)", "_ = e", "./test/enforce", "TestTheTargetOfAScaledObject"},
	{"a scaler resumes at its minimum", "pkg/webhook/reconcile/park.go", "if count == 0 || ", "if true || ", "./test/enforce", "TestTheTargetOfAScaledObject"},
	{"Flagger's copy inherits no group", "pkg/workload/inherit.go", "ok && o.Owner.GroupKind == flaggerCanary", "ok && false", "./test/enforce", "TestFlaggersCopy"},
	{"a Rollout inherits nothing by its workloadRef", "pkg/workload/inherit.go", "o.Original = o.Target", "", "./test/enforce", "TestALabelOnEitherEnd"},
	{"the pods of a run are left running", "pkg/webhook/reconcile/stop.go", "&& m.OfRun(pod) {", "&& false {", "./test/enforce", "TestARolloutsExperiments"},
	{"a run is created while Baton is down", "pkg/webhook/registration/entries.go", `closedByOwner("runs", scope.runOwners)`, `closedByOwner("runs", nil)`, "./test/enforce", "TestTheWorkflowsOfACronWorkflow"},
	{"a standby keeps an aborted revision", "pkg/workload/remote.go", "learned.Abort = w.Abort", "", "./pkg/workload", "TestAParkedRolloutIsPromoted"},
	{"an injected container is not guarded", "pkg/webhook/admission/pods.go", "if inject.Covered(pod) {", "if true {", "./test/enforce", "TestContainersThatALaterWebhook"},
}
