// Package guards judges whether a workload's pods can have guards, and how existing pods get them. It is pure.
//
// template.go and parse.go reduce a pod template to what matters for that, quota.go says whether
// a namespace's quotas have room for the guards, and roll.go chooses the next pod to replace.
package guards
