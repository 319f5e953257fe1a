package harness

import (
	"fmt"
	"math/rand/v2"
	"net"
)

// Ports come from below the range that Linux and macOS give to outgoing
// connections, so nothing takes a stopped broker's port by chance.
const (
	firstPort = 12000
	portCount = 20000
)

// FreeAddr returns a loopback address whose TCP port is the caller's until the
// test ends. The reservation is a UDP socket of the same number: other test
// processes see it, the broker does not mind it, and it cannot outlive us.
func FreeAddr(t T) string {
	t.Helper()
	for range 1000 {
		addr := fmt.Sprintf("127.0.0.1:%d", firstPort+rand.IntN(portCount))
		reservation, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		if tcpPortFree(addr) {
			t.Cleanup(func() { Check(t, reservation.Close()) })
			return addr
		}
		Check(t, reservation.Close())
	}
	t.Fatalf("no free loopback port from %d to %d", firstPort, firstPort+portCount)
	return ""
}

func tcpPortFree(addr string) bool {
	// A child forked while the probe is open would hold the port until its exec.
	forking.Lock()
	defer forking.Unlock()
	probe, err := net.Listen("tcp", addr)
	return err == nil && probe.Close() == nil
}
