package sweep

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func allCores() int { return maxWorkers }

func TestJobsOverlapButTakeTheirTurnsInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 3 * waveJobs
		var order []int
		began := time.Now()
		err := inTurns(allCores, count, func(_, job int, turn *turn) error {
			time.Sleep(time.Duration(maxWorkers-job%maxWorkers) * time.Second) // later jobs are ready first
			err := turn.wait()
			order = append(order, job)
			return err
		})
		if err != nil || len(order) != count || !slices.IsSorted(order) || time.Since(began) != count*time.Second {
			t.Fatalf("%v after %v: %v", err, time.Since(began), order)
		}
	})
}

func TestEarliestJobsErrorWinsAndEndsTheTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow, quick := errors.New("slow"), errors.New("quick")
		var had []int
		err := inTurns(allCores, waveJobs, func(_, job int, turn *turn) error {
			switch job {
			case 2:
				time.Sleep(time.Second)
				return slow
			case 3:
				return quick
			}
			err := turn.wait()
			if err == nil {
				had = append(had, job)
			}
			return err
		})
		if !errors.Is(err, slow) || !slices.Equal(had, []int{0, 1}) {
			t.Fatalf("%v, with turns for %v", err, had)
		}
	})
}

func TestCoresThatAreTakenBackAreLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cores, began := 2, time.Now()
		err := inTurns(func() int { cores--; return cores + 1 }, 3*waveJobs, func(int, int, *turn) error {
			time.Sleep(time.Second)
			return nil
		})
		if want := (waveJobs/2 + 2*waveJobs) * time.Second; err != nil || time.Since(began) != want {
			t.Fatalf("%v after %v, want %v", err, time.Since(began), want)
		}
	})
}
