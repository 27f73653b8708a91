package enginetest

import "time"

// Wall returns the time by the manager's wall clock.
func (m *Manager) Wall() time.Time { return m.Now.Add(m.step) }

func (m *Manager) uptime() time.Duration { return m.Now.Sub(time.Unix(0, 0)) }

// SetClock steps the wall clock, with no time passing.
func (m *Manager) SetClock(by time.Duration) { m.step += by }

// At restarts the manager with another's clocks.
func (m *Manager) At(other *Manager) *Manager {
	m.Now = other.Now
	m.step = other.step
	m.Kill()
	return m
}

// Advance lets time pass, and has the engine do all that is then due.
func (m *Manager) Advance(d time.Duration) {
	m.Now = m.Now.Add(d)
	for {
		m.Dispatch()
		next, set := m.NextAlarm()
		if !set || next.After(m.Wall()) {
			return
		}
	}
}
