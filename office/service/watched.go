package service

import (
	"context"

	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/officerpc"
)

// addWatched adds to a turn what the worker's host needs to write its monitors' input.
func (a foremanAPI) addWatched(ctx context.Context, p *wire.Placement, turn *officerpc.Turn) error {
	caller, err := activeCaller(ctx, a.newView(), p, officerpc.WorkerPlugin)
	if err == nil {
		turn.Watched = office.Watched(caller, caller.worker, turn.GetBrief().GetRole(), turn.GetPrompt())
	}
	return err
}
