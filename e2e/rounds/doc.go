// Package rounds holds property tests of buying, against the real Nomad scheduler. For random jobs and nodes, all work
// that some listed size and zone could run is placed, in few rounds of servers, and few of those get no work.
//
// The plugin runs in the test's process, on a simulated cloud. Its nodes are registered with no client behind them.
// A seed fixes the jobs and the nodes, but not the order in which Nomad looks at them.
package rounds
