package harness

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

//go:embed kafka/pom.xml
var kafkaPOM []byte

// quickStartFlags trade the JVM's peak speed for a short start.
var quickStartFlags = []string{
	"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData",
	"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
}

// toolClasses holds what Kafka's scripts of these names run.
var toolClasses = map[string]string{
	"kafka-acls":                "org.apache.kafka.tools.AclCommand",
	"kafka-broker-api-versions": "org.apache.kafka.tools.BrokerApiVersionsCommand",
	"kafka-cluster":             "org.apache.kafka.tools.ClusterTool",
	"kafka-configs":             "org.apache.kafka.tools.ConfigCommand",
	"kafka-console-consumer":    "org.apache.kafka.tools.consumer.ConsoleConsumer",
	"kafka-console-producer":    "org.apache.kafka.tools.ConsoleProducer",
	"kafka-consumer-groups":     "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
	"kafka-delete-records":      "org.apache.kafka.tools.DeleteRecordsCommand",
	"kafka-dump-log":            "org.apache.kafka.tools.DumpLogSegments",
	"kafka-features":            "org.apache.kafka.tools.FeatureCommand",
	"kafka-get-offsets":         "org.apache.kafka.tools.GetOffsetShell",
	"kafka-groups":              "org.apache.kafka.tools.GroupsCommand",
	"kafka-leader-election":     "org.apache.kafka.tools.LeaderElectionCommand",
	"kafka-log-dirs":            "org.apache.kafka.tools.LogDirsCommand",
	"kafka-reassign-partitions": "org.apache.kafka.tools.reassign.ReassignPartitionsCommand",
	"kafka-storage":             "kafka.tools.StorageTool",
	"kafka-topics":              "org.apache.kafka.tools.TopicCommand",
	"kafka-transactions":        "org.apache.kafka.tools.TransactionsCommand",
}

// Maven returns a cached folder of the jars that a POM depends on.
func Maven(t T, name string, pom []byte) string {
	t.Helper()
	return filepath.Join(Cached(t, name, pom, func(dir string) {
		// Maven does not guard its local repository against a second Maven.
		defer lock(t, cacheDir(t, "maven", nil))()
		Check(t, os.WriteFile(filepath.Join(dir, "pom.xml"), pom, 0o600))
		fetch := NewCommand(t, "mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=libs")
		fetch.Dir, fetch.Timeout = dir, InstallTimeout
		fetch.Output()
	}), "libs")
}

// KafkaClassPath returns the class path of Kafka 4.4.0, fetching it if need be.
func KafkaClassPath(t T) string {
	t.Helper()
	return filepath.Join(Maven(t, "kafka", kafkaPOM), "*")
}

// Tool prepares one of Kafka's tools by the name of its script, without ".sh".
func Tool(t T, name string, args ...string) *Command {
	t.Helper()
	class, known := toolClasses[name]
	if !known {
		t.Fatalf("no main class is known for %s", name)
	}
	return Java(t, class, args...)
}

// Java prepares a main class, or a source file, on Kafka's class path.
func Java(t T, mainClass string, args ...string) *Command {
	t.Helper()
	return NewCommand(t, javaArgs(KafkaClassPath(t), clientFlags(t), mainClass, args...)...)
}

// JavaWith is Java with a folder of further classes.
func JavaWith(t T, classes, mainClass string, args ...string) *Command {
	t.Helper()
	return NewCommand(t, javaArgs(KafkaClassPath(t)+":"+classes, clientFlags(t), mainClass, args...)...)
}

// clientFlags shorten a tool's start with an archive of the classes that one run
// has loaded. A JVM ignores an archive that does not suit it.
func clientFlags(t T) []string {
	t.Helper()
	classPath := KafkaClassPath(t)
	flags := slices.Concat(quickStartFlags, []string{"-Xlog:disable"})
	dir := Cached(t, "classes", fmt.Append(nil, classPath, flags), func(dir string) {
		// Many of the classes load only once a broker answers.
		broker := Start(t)
		defer broker.Kill()
		record := append(slices.Clone(flags), "-XX:ArchiveClassesAtExit="+filepath.Join(dir, "classes.jsa"))
		NewCommand(t, javaArgs(classPath, record, toolClasses["kafka-topics"], "--list", "--bootstrap-server", broker.Addr)...).Run()
	})
	return append(flags, "-XX:SharedArchiveFile="+filepath.Join(dir, "classes.jsa"))
}

func javaArgs(classPath string, flags []string, mainClass string, args ...string) []string {
	common := []string{"java", "-cp", classPath, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"}
	return slices.Concat(common, flags, []string{mainClass}, args)
}

// Format prepares a Kafka node's data folder, unless that is done. Launch calls
// it; a benchmark calls it earlier, to keep it out of the start-up time.
func (n *Node) Format() {
	n.t.Helper()
	if _, err := os.Stat(filepath.Join(n.DataDir, "meta.properties")); err == nil || n.Kind != Kafka {
		return
	}
	args := []string{"format", "--cluster-id", n.clusterID, "--config", n.writeProperties()}
	if n.cluster == nil {
		args = append(args, "--standalone")
	}
	if n.Release == "" {
		Tool(n.t, "kafka-storage", args...).Output()
		return
	}
	NewCommand(n.t, javaArgs(n.classPath(), quickStartFlags, toolClasses["kafka-storage"], args...)...).Output()
}

func (n *Node) classPath() string {
	n.t.Helper()
	if n.Release == "" {
		return KafkaClassPath(n.t)
	}
	pom := regexp.MustCompile(`<kafka.version>[^<]*`).ReplaceAll(kafkaPOM, []byte("<kafka.version>"+n.Release))
	return filepath.Join(Maven(n.t, "kafka", pom), "*")
}
