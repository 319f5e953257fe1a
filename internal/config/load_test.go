package config

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const kraftFile = `# A combined node
process.roles=broker,controller
node.id=3
listeners=PLAINTEXT://:9092,\
  CONTROLLER://:9093
advertised.listeners=PLAINTEXT://kafka-3:9092
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
log.dirs=/srv/données
log.cleanup.policy=compact
num.io.threads=8
`

func loadFile(t *testing.T, content string, environ, overrides []string) (Startup, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "server.properties")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path, environ, overrides)
}

func TestLoadMergesFileEnvironmentAndOverrides(t *testing.T) {
	got, err := loadFile(t, kraftFile+"log.retention.hour=1\nlog.retention.ms=-7\n",
		[]string{"HOME=/", "WINNOW_NODE_ID=4", "WINNOW_NUM_PARTITIONS=6"}, []string{"node.id=5", "log.roll.ms=1h"})
	if err != nil {
		t.Fatal(err)
	}
	l := Layers{Static: got.Values}
	if topic := l.TopicSettings(); NodeID.In(l) != 5 || NumPartitions.In(l) != 6 || !topic.Compact ||
		topic.SegmentMs != hourMs || topic.RetentionMs != -1 {
		t.Errorf("loaded %v", got.Values)
	}
	if want := []string{"log.retention.hour (did you mean log.retention.hours?)", "num.io.threads"}; !slices.Equal(got.Ignored, want) {
		t.Errorf("ignored %q, want %q", got.Ignored, want)
	}
	e, err := l.Endpoints()
	want := Listener{"PLAINTEXT", Plaintext, Address{"", 9092}, Address{"kafka-3", 9092}}
	if err != nil || !slices.Equal(e.Brokers, []Listener{want}) || len(e.Controllers) != 1 || e.InterBroker != "PLAINTEXT" {
		t.Errorf("endpoints are %+v, %v", e, err)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want, err := loadFile(t, kraftFile, nil, nil)
	if err != nil || want.Values["log.dirs"] != "/srv/données" {
		t.Fatal(want, err)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(kraftFile)
	for name, content := range map[string]string{
		"byte order mark": "\ufeff" + strings.TrimPrefix(kraftFile, "# A combined node\n"),
		"CRLF":            strings.ReplaceAll(kraftFile, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(kraftFile, "\n", "\r"),
		"UTF-16":          utf16,
		"Latin-1 comment": "# Zo\xeb's\n" + kraftFile,
		"joined files":    strings.Replace(kraftFile, "log.dirs", "\ufefflog.dirs", 1),
		"spaces":          strings.NewReplacer("=", " = ", "3\n", "3 \t\n\n  ").Replace(kraftFile),
		"letter case":     strings.Replace(kraftFile, "log.cleanup.policy=compact", "Log.Cleanup.Policy=COMPACT", 1),
		"no last newline": strings.TrimSpace(kraftFile),
	} {
		if got, err := loadFile(t, content, nil, nil); err != nil || !maps.Equal(got.Values, want.Values) {
			t.Errorf("%s: got %v, %v", name, got.Values, err)
		}
	}
}

func TestFilesThatAreNotTextNameTheCause(t *testing.T) {
	unmarked, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(kraftFile)
	wide, _ := utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewEncoder().String(kraftFile)
	for content, words := range map[string]string{
		"node.id=1\nssl.key.password=secr\xe8t\n": `"ssl.key.password" is not UTF-8 text`,
		"\xff\xfea\x00=\x00\x00\xd8\n\x00":        `"a" is not UTF-8 text`,
		unmarked:                                  "UTF-16 without a byte order mark",
		wide:                                      "UTF-32",
	} {
		_, err := loadFile(t, content, nil, nil)
		if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "secr") {
			t.Errorf("%.40q: got %v, want %q", content, err, words)
		}
	}
}

func TestStartupRefusalsNameTheCause(t *testing.T) {
	for override, words := range map[string]string{
		"node.id":                                    "is not key=value",
		"log.retention.hours=24 # a day":             `log.retention.hours="24 # a day": must be a whole number`,
		"log.dirs=":                                  "names no folder",
		"sasl.kerberos.service.name=kafka":           "cannot honour",
		"unclean.leader.election.enable=true":        "brings deleted ones back",
		"listeners=127.0.0.1:9092":                   "is not NAME://host:port",
		"listeners=PLAINTEXT://:99999":               "no port from 0 to 65535",
		"listeners=INSIDE://:9092":                   "no protocol for the listener INSIDE",
		"listeners=CONTROLLER://:9093":               "none for clients",
		"listeners=PLAINTEXT://:1,plaintext://:2":    "twice",
		"advertised.listeners=SSL://a:1":             "not in listeners",
		"advertised.listeners=PLAINTEXT://0.0.0.0:1": "a host that they can reach",
		"inter.broker.listener.name=INSIDE":          "not among the listeners",
		"http.listener=8092":                         "is not host:port",
	} {
		if _, err := Load("", nil, []string{override}); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: got %v, want %q", override, err, words)
		}
	}
}

func FuzzProperties(f *testing.F) {
	for _, seed := range []string{kraftFile, "\xff\xfea\x00=\x00", `a\u00=\`, "listeners=A://[::1]:1", "=\n:\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		values, err := ParseProperties(content)
		if err != nil {
			return
		}
		startup, err := Check(values)
		if err != nil {
			return
		}
		if again, err := Check(startup.Values); err != nil || !maps.Equal(again.Values, startup.Values) {
			t.Fatalf("%v was accepted, and then became %v, %v", startup.Values, again.Values, err)
		}
	})
}
