// Package histories holds the model-based property test. It drives the real plugin as the agent does, under a
// fake clock, against a model of a cloud and of Nomad that checks the safety rules at every effect.
//
// Three histories in four are a storm: ten minutes of faults, crashes and people's changes, on one or two pools and
// at times with two processes. The others give a healthy pool one fault that lasts five hours, and count what it
// costs. Either way the faults then end, and the pools must settle by themselves.
//
// Half of the storms have services with deployments, groups of one, volumes and long batch work. Their checks are that no
// data is deleted, no batch work is stopped and no group loses its last healthy replica, unless the table of
// docs/safety.md allows it, and that what may go does go. A third keep the pool's record, with pause and empty.
//
// TestDemandHistories lets waiting work size the pools, with several sizes, prices and priorities, under the same faults.
//
// On one processor a seed fixes the history, and -seed uses one. With -requests the story tells every request:
//
//	go test ./plugin/histories -run '^TestHistories' -seed N
//
// Only a machine that stalls the test for 10 ms can change it, since Go then preempts a goroutine. On several processors,
// or under the race detector, goroutines that wake at one instant run in any order, and a seed gives many histories.
package histories
