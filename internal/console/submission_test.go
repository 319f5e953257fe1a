package console

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

func TestARepeatSharesTheOutcomeUntilItIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := submissions{outcomes: map[string]func() (page, error){}}
		runs := 0
		slow := func() (page, error) {
			runs++
			time.Sleep(2 * repeatWindow)
			return page{redirect: strconv.Itoa(runs)}, nil
		}
		want := func(outcome string) {
			if got, err := s.once("form", slow); err != nil || got.redirect != outcome {
				t.Errorf("got %q and %v, want %q", got.redirect, err, outcome)
			}
		}
		want("1")
		time.Sleep(repeatWindow - time.Second)
		want("1")
		time.Sleep(2 * time.Second)
		want("2")

		var err error
		for i := range maxSubmissions {
			_, err = s.once(strconv.Itoa(i), func() (page, error) { return page{}, nil })
		}
		if err == nil || len(s.outcomes) != maxSubmissions {
			t.Errorf("%d forms are remembered, and one more gave %v", len(s.outcomes), err)
		}
	})
}
