package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/winnow/winnow/internal/config"
)

func TestQuorumSettingsSayWhereTheMetadataIs(t *testing.T) {
	const (
		voters    = "controller.quorum.voters="
		bootstrap = "listeners=PLAINTEXT://:9092,CONTROLLER://:9093\ncontroller.quorum.bootstrap.servers="
		broker    = "\nprocess.roles=broker"
		votesOnly = "\nprocess.roles=controller"
	)
	for properties, want := range map[string]string{
		"":                                            "single node",
		voters + "1@localhost:9093":                   "single node",
		bootstrap + "localhost:9093":                  "single node",
		voters + " 2 @ b:1 , 1@[::1]:2":               "{[{1 [::1]:2} {2 b:1}] true [] true}",
		voters + "2@b:1":                              "{[{2 b:1}] false [] true}",
		voters + "1@a:1" + votesOnly:                  "{[{1 a:1}] true [] false}",
		bootstrap + "a:1,b:1" + broker:                "{[{-1 a:1} {-1 b:1}] false [] true}",
		voters + "1@a:1,2@b:1\netcd.endpoints=e:2379": "{[] false [http://e:2379] true}",

		voters + "a:1":                          `"a:1" is not id@host:port`,
		voters + "1@:9093":                      "is not id@host:port",
		voters + "1@a:1,1@b:1":                  "repeats",
		voters + "1@a:1,2@a:1":                  "repeats",
		voters + "1@a:1,2@b:1" + broker:         "belongs to a voter",
		voters + "2@b:1" + votesOnly:            "must be one of",
		bootstrap + "localhost:9094":            "names other nodes",
		bootstrap + "localhost:9093,b:9093":     "names other nodes",
		"etcd.endpoints=http://a:1,https://b:1": "mixes",
		"etcd.endpoints=http://u:secret@a:1":    "without a login",
	} {
		values, err := config.ParseProperties([]byte(properties))
		if err != nil {
			t.Fatal(err)
		}
		quorum, err := config.Layers{Static: values}.Quorum()
		got := fmt.Sprint(quorum)
		if err != nil {
			got = err.Error()
		} else if quorum.SingleNode() {
			got = "single node"
		}
		if !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%q gave %s, want %s", properties, got, want)
		}
	}
}
