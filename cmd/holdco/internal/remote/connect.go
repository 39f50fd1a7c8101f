// Package remote finds the cluster that the user means, and makes the API calls that need retries or several requests.
// It runs in the holdco command on a user's machine.
package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/internal/node"
)

// Target holds the data folder that the user named. Connect also looks for a cluster in HOLDCO_TOKEN and the saved login.
type Target struct {
	// DataDir comes from --data-dir or else HOLDCO_DATA_DIR, and may be empty. FromFlag is true if --data-dir was given.
	DataDir  string
	FromFlag bool
}

// Connect dials the cluster that the user means. It takes the first of these that is set: --data-dir, HOLDCO_TOKEN,
// HOLDCO_DATA_DIR, the saved login, and a default data folder. A data folder gives an admin's rights, so HOLDCO_TOKEN must come
// before HOLDCO_DATA_DIR, or setting a viewer's token would have no effect.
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

const loginFormat = 1

// Login is the file that `holdco login` saves. Its token names the cluster's servers and pins their CA.
type Login struct {
	Format int    `json:"format"`
	Token  string `json:"token"`
	Addr   string `json:"addr,omitempty"`
}

func loginPath() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "holdco", "login.json"), err
}

// SavedLogin returns the zero Login if the user has not logged in.
func SavedLogin() (l Login, err error) {
	path, err := loginPath()
	if err != nil {
		path = "" // A user with no home folder has no login.
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return l, nil
	}
	if err == nil && (json.Unmarshal(data, &l) != nil || l.Format != loginFormat) {
		err = fmt.Errorf("%s can't be read by this version of holdco; run `holdco login` again", path)
	}
	return l, err
}

// LogIn saves a login, but only if its cluster accepts the token.
func LogIn(ctx context.Context, token, addr string) error {
	client, err := api.Dial(ctx, api.Config{Token: token, Addr: addr})
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := client.ListFirms(ctx, &emptypb.Empty{}); err != nil { // This call tests the token, since every role may list firms.
		return err
	}
	path, err := loginPath()
	if err != nil {
		return err
	}
	data, err := json.Marshal(Login{loginFormat, token, addr})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o600)
}

// LogOut deletes the saved login.
func LogOut() error {
	path, err := loginPath()
	if err != nil {
		return err
	}
	return os.RemoveAll(path)
}
