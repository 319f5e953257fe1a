// Winnow is a Kafka-compatible broker that forgets on time.
package main

import (
	"os"

	"github.com/winnow/winnow/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
