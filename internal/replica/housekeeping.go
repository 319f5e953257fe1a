package replica

import "time"

const (
	housekeepingInterval = time.Second
	// surveyInterval paces the work that looks at every partition.
	surveyInterval = 5 * time.Second
)

// keepHouse does the periodic work of all partitions, so that a quiet one needs
// no timer of its own.
func (m *Manager) keepHouse() {
	ticker := time.NewTicker(housekeepingInterval)
	defer ticker.Stop()
	surveyed, expiredMs := time.Now(), m.opts.Clock.NowMs()
	for {
		stepped := m.opts.Clock.Stepped()
		nowMs := m.opts.Clock.NowMs()
		if nowMs-expiredMs >= m.limits.Load().producerCheckMs || nowMs < expiredMs {
			expiredMs = nowMs
			m.expireProducers(nowMs)
		}
		if time.Since(surveyed) >= surveyInterval {
			surveyed = time.Now()
			m.survey()
		}
		m.reapply()
		select {
		case <-ticker.C:
		case <-stepped:
		case <-m.running.Done():
			return
		}
	}
}

func (m *Manager) expireProducers(nowMs int64) {
	for _, p := range m.Partitions() {
		p.log.ExpireProducers(nowMs - m.limits.Load().producerExpiryMs)
	}
}

func (m *Manager) survey() {
	m.sessions.dropIdle()
	for _, p := range m.Partitions() {
		p.surveyDamage()
	}
}

// saveHighWatermarks is apart from keepHouse, which must never wait for a disk.
func (m *Manager) saveHighWatermarks() {
	for m.pause(surveyInterval) {
		if err := m.opts.Store.SaveHighWatermarks(); err != nil {
			m.events.warnCheckpoint.Do(func() { m.opts.Logger.Warn("cannot save the high watermarks", "error", err) })
		}
	}
}
