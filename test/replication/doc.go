// Package replication tests three real processes under faults.
//
// CHAOS_ROUNDS sets how many times each kind of fault is made, and SEED picks
// their order and victims.
package replication
