// Package remote finds the cluster that the user means, and makes the API calls that need retries or several requests.
// It runs in the holdco command on a user's machine.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/internal/node"
)

// Target is what the command line says about which cluster to use. The environment and the saved login say the rest.
type Target struct {
	// DataDir comes from --data-dir or else HOLDCO_DATA_DIR, and may be empty. FromFlag is true if --data-dir was given.
	DataDir  string
	FromFlag bool
}

// Connect dials the first cluster that is named by --data-dir, HOLDCO_TOKEN, HOLDCO_DATA_DIR, the saved login or a
// default data folder. HOLDCO_TOKEN comes before HOLDCO_DATA_DIR so that a user who sets a weaker token does not stay an admin.
func (t Target) Connect(ctx context.Context) (*api.Client, error) {
	config := api.Config{Addr: os.Getenv("HOLDCO_ADDR"), Token: os.Getenv("HOLDCO_TOKEN")}
	switch {
	case t.DataDir != "" && (t.FromFlag || config.Token == ""):
		return api.Dial(ctx, api.Config{DataDir: t.DataDir})
	case config.Token != "":
		return api.Dial(ctx, config)
	}
	saved, err := SavedLogin()
	if err != nil {
		return nil, err
	}
	config = api.Config{Token: saved.Token, Addr: cmp.Or(config.Addr, saved.Addr)}
	if config != (api.Config{}) {
		client, err := api.Dial(ctx, config)
		if err != nil && saved.Token != "" {
			err = fmt.Errorf("%w\nThat is the cluster of `holdco login`; `holdco logout` forgets it", err)
		}
		return client, err
	}
	var firstErr error
	for _, kind := range []string{"dev", "server"} {
		dir := node.DefaultDir(kind)
		if state, err := node.Read(dir); err == nil && !state.Member() {
			continue
		}
		client, err := api.Dial(ctx, api.Config{DataDir: dir})
		if err == nil {
			return client, nil
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return nil, cmp.Or(firstErr, errors.New("no cluster is named, and none has run here; start one with `holdco dev`, "+
		"pass a server's --data-dir, or run `holdco login TOKEN`"))
}

// TryConnect is Connect for a command that also works without a cluster. It returns nil if no cluster answers, and
// then prints a warning if the user had named a cluster.
func (t Target) TryConnect(ctx context.Context, stderr io.Writer) *api.Client {
	client, err := t.Connect(ctx)
	if err != nil && t.NamesCluster() {
		console.Note(stderr, "holdco: warning: going on without the cluster: %s", console.ErrorText(err))
	}
	return client
}

// NamesCluster reports whether the user has named a cluster, by a data folder, a token or a login.
func (t Target) NamesCluster() bool {
	login, _ := SavedLogin() // A damaged login names no cluster.
	state, _ := node.Read(t.DataDir)
	return t.DataDir != "" && state.Member() || os.Getenv("HOLDCO_TOKEN") != "" || login.Token != ""
}
