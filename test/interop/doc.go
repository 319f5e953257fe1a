// Package interop runs Kafka's own tools, Kafka applications and the major
// client libraries against the built broker. Its tests need the build tag
// "interop", and install what they use into the user's cache folder.
//
// With WINNOW_TEST_SERVER=kafka most of them run against Apache Kafka instead.
package interop
