// Package sim holds the cluster simulation, and nothing but tests.
//
// It runs the real storage, cleaner, replica, peer and controller code of
// several brokers in one synctest bubble, on crashable disks and a network that
// can be cut, and checks that nothing goes early, nothing acknowledged is lost
// and nothing deleted returns.
//
// A seed fixes the settings, the workload and the faults, but not Go's choice
// among goroutines that are ready at the same instant, so a failure may need a
// few runs of its seed to show again.
//
//	SEED=7 go test ./internal/sim -run TestSimulation -v      one seed, with the brokers' logs
//	SEEDS=500 go test ./internal/sim -run TestSimulation      seeds 1 to 500
package sim
