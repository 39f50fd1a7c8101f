package foreman

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/channel"
	"holdco/office/guestcmd"
	"holdco/office/host/internal/plugin"
	"holdco/office/host/internal/spool"
	"holdco/office/internal/events"
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
	"holdco/record"
)

const (
	maxLayer = 2 << 30
	// maxLayers bounds the work of a restore. A save that would exceed it writes all of the files again, as a new first layer.
	maxLayers = 64
	// A save also starts over with all of the files once the later layers together outgrow the first, unless they total under
	// layerSlack.
	layerSlack  = 16 << 20
	saveTimeout = 10 * time.Minute
	// Saving fails once a layer's upload has broken off maxBreaks times, each time after more than largeLayer bytes.
	largeLayer = 32 << 20
	maxBreaks  = 3
)

// errUnknownBase means that the guest can't tell what has changed since its last save, and so must save all of its files.
var errUnknownBase = errors.New("the guest has forgotten its last checkpoint")

var errSaveFailed = errors.New("the guest did not finish the layer")

// restoreFiles writes the worker's saved files into a new sandbox. It does nothing in the sandbox that they were saved from.
func (w *worker) restoreFiles(ctx context.Context, guest *channel.Client, saved *officerpc.Checkpoint) error {
	if saved == nil || saved.GetHolder() == w.Placement.Key() {
		return nil
	}
	for _, layer := range saved.GetLayers() {
		if err := w.Download(ctx, layer, func(content io.Reader) error {
			return runSavedFilesCommand(ctx, guest, channel.Command{Args: []string{"apply"}, Stdin: content})
		}); err != nil {
			return err
		}
	}
	if _, err := w.Office.Restored(ctx, &officerpc.Restoration{Sandbox: w.Placement, Token: saved.GetToken()}); err != nil {
		return err
	}
	w.Record(record.Freeform(events.KindRestored, map[string]any{"layers": len(saved.GetLayers()), "bytes": totalSize(saved.GetLayers())}))
	return nil
}

// saveFiles stores the worker's files on the servers. If it can't, unsaved says why. It returns an error only
// if ctx has ended or the channel to the guest is lost.
func (w *worker) saveFiles(ctx context.Context, guest *channel.Client, last *officerpc.Checkpoint) (next *officerpc.Checkpoint, unsaved string, err error) {
	next = &officerpc.Checkpoint{Token: rand.Text(), Holder: w.Placement.Key()}
	var layer *api.Blob
	err = errUnknownBase
	if layers := last.GetLayers(); len(layers) > 0 && len(layers) < maxLayers && totalSize(layers[1:]) < max(layers[0].GetSize(), layerSlack) {
		layer, err = w.storeLayer(ctx, guest, next.GetToken(), last.GetToken())
		next.Layers = slices.Clone(layers)
	}
	if errors.Is(err, errUnknownBase) {
		layer, err = w.storeLayer(ctx, guest, next.GetToken(), "")
		next.Layers = nil
	}
	switch {
	case plugin.SessionErr(ctx, guest) != nil:
		return nil, "", plugin.SessionErr(ctx, guest)
	case errors.Is(err, spool.ErrTooLarge):
		return nil, fmt.Sprintf("they take more than %d GiB, compressed", maxLayer>>30), nil
	case err != nil:
		return nil, plugin.UTF8(err.Error()), nil
	}
	next.Layers = append(next.Layers, layer)
	return next, "", nil
}

// storeLayer uploads one layer, and retries until ctx ends or the channel is lost. It also gives up if the servers keep rejecting a
// large layer part of the way through, which means that they are working but have no disk space for it.
func (w *worker) storeLayer(ctx context.Context, guest *channel.Client, token, since string) (layer *api.Blob, failure error) {
	breaks := 0
	w.Retry(ctx, "storing a checkpoint", func() (uploadErr error) {
		var sent int64
		layer, sent, failure, uploadErr = w.streamLayer(ctx, guest, token, since)
		if uploadErr == nil || plugin.SessionErr(ctx, guest) != nil {
			return nil //nolint:nilerr // The caller checks plugin.SessionErr itself.
		}
		if sent > largeLayer {
			breaks++
		}
		if breaks < maxBreaks {
			return uploadErr
		}
		failure = fmt.Errorf("the servers could not store them: %s", status.Convert(uploadErr).Message())
		return nil
	})
	return layer, failure
}

// streamLayer passes a layer from the guest to the servers, so that it takes none of the host's disk. sent counts the bytes.
func (w *worker) streamLayer(ctx context.Context, guest *channel.Client, token, since string) (layer *api.Blob, sent int64, guestErr, uploadErr error) {
	saving, stop := context.WithTimeout(ctx, saveTimeout)
	defer stop()
	content, sink := io.Pipe()
	limited, saved := spool.Limit(sink, maxLayer), make(chan error, 1)
	go func() {
		err := runSavedFilesCommand(saving, guest, channel.Command{Args: []string{"save", token, since}, Stdout: limited})
		saved <- err
		if err != nil {
			err = errSaveFailed
		}
		sink.CloseWithError(err)
	}()
	layer, uploadErr = api.Upload(ctx, w.Engine, content)
	content.Close()
	stop()
	guestErr = <-saved
	if errors.Is(uploadErr, errSaveFailed) {
		return nil, 0, guestErr, nil
	}
	return layer, maxLayer - limited.Left, nil, uploadErr
}

func runSavedFilesCommand(ctx context.Context, guest *channel.Client, command channel.Command) error {
	command.Args, command.Helper = append([]string{channel.GuestBinary, guestcmd.SavedFiles}, command.Args...), true
	err := guest.RunChecked(ctx, command)
	switch exit, failed := errors.AsType[*channel.ExitError](err); {
	case !failed:
		return err
	case exit.Status == guestcmd.StatusUnknownBase:
		return errUnknownBase
	default:
		return errors.New(describeExit(exit))
	}
}

func totalSize(layers []*api.Blob) int64 { return lists.Sum(layers, (*api.Blob).GetSize) }
