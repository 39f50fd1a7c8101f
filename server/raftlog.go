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
	// runCtx ends before Raft is stopped, which it takes for errors.
	runCtx   context.Context
	limiters sync.Map // of *rate.Sometimes, by message
}

func newRaftLog(life context.Context, log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&raftLog{log: log, runCtx: life})
	return logger
}

func (l *raftLog) Accept(_ string, level hclog.Level, message string, args ...any) {
	if level >= hclog.Error && l.runCtx.Err() == nil {
		pace, _ := l.limiters.LoadOrStore(message, &rate.Sometimes{Interval: time.Minute})
		pace.(*rate.Sometimes).Do(func() { l.log.Warn("raft: "+message, args...) })
	} else if level >= hclog.Info {
		l.log.Debug("raft: "+message, args...)
	}
}
