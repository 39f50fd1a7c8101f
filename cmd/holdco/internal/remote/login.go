package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
)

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
	if _, err := client.ListFirms(ctx, &emptypb.Empty{}); err != nil { // Every role may list firms.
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
