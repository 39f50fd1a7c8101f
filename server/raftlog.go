package server

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"
)

// raftLog passes on what Raft logs. Its errors are warnings, each at most once a minute, since Raft repeats them
// many times a second while a server is away. All else is for debugging.
type raftLog struct {
	log *slog.Logger
	// life ends before Raft is stopped, which it takes for errors.
	life  context.Context
	paces sync.Map // of *rate.Sometimes, by message
}

func newRaftLog(life context.Context, log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&raftLog{log: log, life: life})
	return logger
}

func (l *raftLog) Accept(_ string, level hclog.Level, message string, args ...any) {
	if level >= hclog.Error && l.life.Err() == nil {
		pace, _ := l.paces.LoadOrStore(message, &rate.Sometimes{Interval: time.Minute})
		pace.(*rate.Sometimes).Do(func() { l.log.Warn("raft: "+message, args...) })
	} else if level >= hclog.Info {
		l.log.Debug("raft: "+message, args...)
	}
}
