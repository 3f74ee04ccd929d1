// Package cases holds only tests. They show what an operator sees: the real plugin, drivers and Nomad client run
// against the simulated clouds and a simulated Nomad, under a fake clock. rig_test.go sets the stage.
package cases
