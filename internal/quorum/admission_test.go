package quorum

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/winnow/winnow/internal/config"
)

func TestHowAVoterMayStart(t *testing.T) {
	var (
		down    = answer{err: errors.New("connection refused")}
		blank   = answer{status: status{Blank: true}}
		waiting = answer{status: status{ClusterID: "ours"}}
		foreign = answer{status: status{ClusterID: "theirs", Members: []memberStatus{{Name: "3", Started: true}}}}

		fresh    = candidate{status: status{Blank: true}}
		veteran  = candidate{status: status{ClusterID: "ours"}, hasLog: true}
		promoted = candidate{status: status{ClusterID: "ours"}}
		grown    = candidate{status: status{ClusterID: "ours", Blank: true}}
	)
	running := func(index uint64, seats ...memberStatus) answer {
		return answer{status: status{ClusterID: "ours", Index: index, Members: append(seats, memberStatus{Name: "1", Started: true})}}
	}
	used, unused, added := memberStatus{Name: "3", Started: true}, memberStatus{Name: "3"}, memberStatus{URL: "mine"}
	ways := map[entrance]string{resume: "resume", found: "found", takeSeat: "take", askForSeat: "ask", giveUpSeat: "give up"}
	for name, test := range map[string]struct {
		self   candidate
		others [2]answer
		want   string
	}{
		"a blank majority founds":                      {fresh, [2]answer{blank, down}, "found"},
		"a grown single node founds with new ones":     {grown, [2]answer{blank, down}, "found"},
		"a wiped voter alone founds nothing":           {fresh, [2]answer{down, down}, "wait"},
		"nor does it beside one that has not started":  {fresh, [2]answer{waiting, down}, "wait"},
		"a folder without metadata founds nothing":     {promoted, [2]answer{blank, blank}, "wait"},
		"a late founder takes its seat":                {fresh, [2]answer{running(1, unused), down}, "take"},
		"a wiped voter gives up its seat":              {fresh, [2]answer{running(1, used), blank}, "give up"},
		"then asks for another, by the newest account": {fresh, [2]answer{running(2), running(1, used)}, "ask"},
		"and takes that":                               {fresh, [2]answer{running(3, added), running(2)}, "take"},
		"a broker becomes a voter":                     {promoted, [2]answer{running(1), down}, "ask"},
		"a restart waits for a majority":               {veteran, [2]answer{down, down}, "wait"},
		"of its own cluster":                           {veteran, [2]answer{foreign, down}, "wait"},
		"and then resumes":                             {veteran, [2]answer{foreign, waiting}, "resume"},
		"a foreign folder is refused":                  {veteran, [2]answer{foreign, foreign}, "refuse"},
		"before it takes anyone's seat":                {promoted, [2]answer{foreign, down}, "wait"},
	} {
		test.self.Node, test.self.url = 3, "mine"
		answers := append(test.others[:], down)
		for i := range answers {
			answers[i].voter = config.Voter{ID: int32(i + 1)}
		}
		way, _, err := test.self.judge(answers)
		got := ways[way]
		if _, refused := errors.AsType[refusal](err); refused {
			got = "refuse"
		} else if err != nil {
			got = "wait"
		}
		if got != test.want {
			t.Errorf("%s: got %s (%v), want %s", name, got, err, test.want)
		}
	}
}

func TestUnsafeControllerListenersAreRefused(t *testing.T) {
	for want, settings := range map[string]config.Values{
		"controller.listener.allow.unauthenticated=true": {"listeners": "PLAINTEXT://127.0.0.1:0,CONTROLLER://:9093"},
		"must include CONTROLLER://":                     {"listeners": "PLAINTEXT://127.0.0.1:0"},
		"by certificate only":                            {"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT"},
		"both a key store and a trust store":             {"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:SSL"},
	} {
		layers := config.Layers{Static: settings}
		v, err := newVoters(layers, nil, slog.New(slog.DiscardHandler))
		if err == nil {
			_, err = listenAddress(layers, v)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gave %v, want an error with %q", settings, err, want)
		}
	}
}
