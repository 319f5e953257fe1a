// Package differential sends the same seeded sequences of requests, valid and
// invalid, to Winnow and to Apache Kafka, and compares the answers field by
// field. Its tests need the build tag "interop".
//
// Each scenario runs seeds 1 to 12. WINNOW_TEST_SEEDS=from-to picks others, and
// WINNOW_TEST_TRANSCRIPT=1 logs what was asked and answered.
package differential
