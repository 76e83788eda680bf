package redisstore

import "time"

// StepBack has the store find that the clock of a Redis process, which is this machine's, has gone back since it last looked.
func (s *Store) StepBack(runID string, step time.Duration) {
	s.clocks.of(runID).Saw(time.Now().Add(step).UnixMicro())
}
