package foreman

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/spool"
	"holdco/office/checkpoint"
	"holdco/office/internal/desk"
)

const (
	maxLayer = 2 << 30
	// maxLayers bounds the work of a restore. A checkpoint that would have more starts afresh.
	maxLayers = 64
	// layerSlack is how much a checkpoint's changes may weigh before they are compared with its first layer.
	layerSlack = 16 << 20
	saveLimit  = 10 * time.Minute
)

// errUnknownBase means that the guest can only save all of its files.
var errUnknownBase = errors.New("the guest has forgotten its last checkpoint")

// restore gives a new disk the worker's files. It does nothing to the disk that they were saved from.
func (w *worker) restore(ctx context.Context, guest *channel.Client, saved *desk.Checkpoint) error {
	if saved == nil || saved.GetHolder() == w.box.Placement.Key() {
		return nil
	}
	for _, layer := range saved.GetLayers() {
		if err := w.download(ctx, layer, func(content io.Reader) error {
			return runCheckpoint(ctx, guest, channel.Command{Args: []string{"apply"}, Stdin: content})
		}); err != nil {
			return err
		}
	}
	if _, err := w.Restored(ctx, &desk.Restoration{Sandbox: w.box.Placement, Token: saved.GetToken()}); err != nil {
		return err
	}
	w.box.Record("restored", map[string]any{"layers": len(saved.GetLayers()), "bytes": weigh(saved.GetLayers())})
	return nil
}

// save stores the worker's files. If it can't for a reason of the guest's, unsaved gives that. An error
// means that the session is over.
func (w *worker) save(ctx context.Context, guest *channel.Client, last *desk.Checkpoint) (next *desk.Checkpoint, unsaved string, err error) {
	next = &desk.Checkpoint{Token: rand.Text(), Holder: w.box.Placement.Key()}
	var content *spool.File
	err = errUnknownBase
	if layers := last.GetLayers(); len(layers) > 0 && len(layers) < maxLayers && weigh(layers[1:]) < max(layers[0].GetSize(), layerSlack) {
		content, err = takeLayer(ctx, guest, next.GetToken(), last.GetToken())
		next.Layers = slices.Clone(layers)
	}
	if errors.Is(err, errUnknownBase) {
		content, err = takeLayer(ctx, guest, next.GetToken(), "")
		next.Layers = nil
	}
	switch {
	case over(ctx, guest) != nil:
		if err == nil {
			content.Close()
		}
		return nil, "", over(ctx, guest)
	case errors.Is(err, spool.ErrTooLarge):
		return nil, fmt.Sprintf("they take more than %d GiB, compressed", maxLayer>>30), nil
	case err != nil:
		return nil, text(err.Error()), nil
	}
	defer content.Close()
	var layer *api.Blob
	if !persist(ctx, w.box.Log, "storing a checkpoint", func() (err error) {
		layer, err = w.upload(ctx, content)
		return err
	}) {
		return nil, "", ctx.Err()
	}
	next.Layers = append(next.Layers, layer)
	return next, "", nil
}

func takeLayer(ctx context.Context, guest *channel.Client, token, since string) (*spool.File, error) {
	ctx, cancel := context.WithTimeout(ctx, saveLimit)
	defer cancel()
	return spool.Fill(maxLayer, func(w io.Writer) error {
		return runCheckpoint(ctx, guest, channel.Command{Args: []string{"save", token, since}, Stdout: w})
	})
}

func runCheckpoint(ctx context.Context, guest *channel.Client, command channel.Command) error {
	var complaint tail
	command.Args, command.Stderr = append([]string{channel.GuestBinary, checkpoint.Command}, command.Args...), &complaint
	command.Helper = true
	switch exit, err := guest.Run(ctx, command); {
	case err != nil || exit == 0:
		return err
	case exit == checkpoint.StatusUnknownBase:
		return errUnknownBase
	default:
		return fmt.Errorf("status %d: %s", exit, strings.TrimSpace(string(complaint)))
	}
}

func weigh(layers []*api.Blob) (size int64) {
	for _, layer := range layers {
		size += layer.GetSize()
	}
	return size
}
