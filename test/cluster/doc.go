// Package cluster tests several real brokers together: how they form a cluster,
// change its members, carry on through faults and keep deleted data deleted.
package cluster
