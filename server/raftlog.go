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

// raftLog forwards Raft's log messages to slog. Errors become warnings, each at most once a minute, because Raft repeats them many
// times a second while a server is unreachable. Other messages are logged at the debug level.
type raftLog struct {
	log *slog.Logger
	// runCtx ends before Raft is stopped. Raft logs errors while it stops, and those are not warned about.
	runCtx   context.Context
	limiters sync.Map // maps a message to its *rate.Sometimes
}

func newRaftLog(runCtx context.Context, log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&raftLog{log: log, runCtx: runCtx})
	return logger
}

func (l *raftLog) Accept(_ string, level hclog.Level, message string, args ...any) {
	if level >= hclog.Error && l.runCtx.Err() == nil {
		limiter, _ := l.limiters.LoadOrStore(message, &rate.Sometimes{Interval: time.Minute})
		limiter.(*rate.Sometimes).Do(func() { l.log.Warn("raft: "+message, args...) })
	} else if level >= hclog.Info {
		l.log.Debug("raft: "+message, args...)
	}
}
