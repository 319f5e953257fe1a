//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/winnow/winnow/test/harness"
)

var allCodecs = []string{"none", "gzip", "snappy", "lz4", "zstd"}

// A client is one library, behind the command line in drivers/README.md.
type client struct {
	name      string
	codecs    []string
	protocols []string
	// knowsPosition is false where the application sees only records' offsets.
	knowsPosition bool
	driver        func(t *testing.T, args ...string) *harness.Command
}

var (
	classicOnly   = []string{"classic"}
	bothProtocols = []string{"classic", "consumer"}
)

var clients = []client{
	{"java", allCodecs, bothProtocols, true, javaProgram("Driver")},
	{"confluent-kafka", allCodecs, bothProtocols, true, pythonDriver("confluent_driver.py")},
	{"kafka-python", allCodecs, classicOnly, true, pythonDriver("kafka_python_driver.py")},
	{"kafkajs", []string{"none", "gzip", "snappy"}, classicOnly, false, nodeDriver},
	{"kcat", allCodecs, classicOnly, true, kcatDriver},
	{"franz-go", allCodecs, bothProtocols, false, goDriver("franz-go")},
	{"sarama", allCodecs, classicOnly, false, goDriver("sarama")},
	{"kafka-go", allCodecs, classicOnly, false, goDriver("kafka-go")},
}

func javaProgram(class string) func(*testing.T, ...string) *harness.Command {
	return func(t *testing.T, args ...string) *harness.Command {
		t.Helper()
		source, kafka := filepath.Join("drivers", "java", class+".java"), harness.KafkaClassPath(t)
		classes := harness.Cached(t, class, append(readFile(t, source), kafka...), func(dir string) {
			harness.NewCommand(t, "javac", "-Xlint:all,-path,-classfile", "-Werror", "-proc:none", "-cp", kafka, "-d", dir, source).Output()
		})
		return harness.JavaWith(t, classes, class, args...)
	}
}

func pythonDriver(script string) func(*testing.T, ...string) *harness.Command {
	return func(t *testing.T, args ...string) *harness.Command {
		t.Helper()
		const requirements = "drivers/python/requirements.txt"
		venv := harness.Cached(t, "python", readFile(t, requirements), func(dir string) {
			install(t, "python3", "-m", "venv", dir)
			install(t, filepath.Join(dir, "bin", "pip"), "install", "--quiet", "--requirement", requirements)
		})
		python := []string{filepath.Join(venv, "bin", "python"), "-B", filepath.Join("drivers", "python", script)}
		return harness.NewCommand(t, slices.Concat(python, args)...)
	}
}

func nodeDriver(t *testing.T, args ...string) *harness.Command {
	t.Helper()
	manifest := readFile(t, "drivers/node/package.json")
	packages := harness.Cached(t, "node", manifest, func(dir string) {
		harness.Check(t, os.WriteFile(filepath.Join(dir, "package.json"), manifest, 0o600))
		install(t, "npm", "install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund")
	})
	command := harness.NewCommand(t, slices.Concat([]string{"node", "drivers/node/driver.js"}, args)...)
	command.Env = []string{"NODE_PATH=" + filepath.Join(packages, "node_modules")}
	return command
}

func kcatDriver(t *testing.T, args ...string) *harness.Command {
	return harness.NewCommand(t, slices.Concat([]string{"sh", "drivers/kcat/driver.sh"}, args)...)
}

func goDriver(library string) func(*testing.T, ...string) *harness.Command {
	return func(t *testing.T, args ...string) *harness.Command {
		t.Helper()
		return harness.NewCommand(t, slices.Concat([]string{harness.Build(t, "test/interop/drivers/golang"), library}, args)...)
	}
}

func install(t *testing.T, args ...string) {
	t.Helper()
	command := harness.NewCommand(t, args...)
	command.Timeout = harness.InstallTimeout
	command.Output()
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	harness.Check(t, err)
	return content
}
