// Package cluster tests several real brokers together: how they form a cluster,
// change its members, and carry on through faults.
package cluster
