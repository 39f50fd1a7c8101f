package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/internal/node"
)

// dataDir returns the folder that the user named, or "".
func dataDir(cmd *cobra.Command) string {
	flag, _ := cmd.Flags().GetString("data-dir") // the root defines it for every command
	return cmp.Or(flag, os.Getenv("HOLDCO_DATA_DIR"))
}

// connect reaches the cluster that the user means. A token in the environment comes before a
// folder in the environment, so that setting a weaker token never leaves one an admin.
func connect(cmd *cobra.Command) (*api.Client, error) {
	remote := api.Config{Addr: os.Getenv("HOLDCO_ADDR"), Token: os.Getenv("HOLDCO_TOKEN")}
	dir := dataDir(cmd)
	switch {
	case dir != "" && (cmd.Flags().Changed("data-dir") || remote.Token == ""):
		return api.Dial(cmd.Context(), api.Config{DataDir: dir})
	case remote.Token != "":
		return api.Dial(cmd.Context(), remote)
	}
	saved, err := savedLogin()
	if err != nil {
		return nil, err
	}
	if remote = (api.Config{Token: saved.Token, Addr: cmp.Or(remote.Addr, saved.Addr)}); remote != (api.Config{}) {
		client, err := api.Dial(cmd.Context(), remote)
		if err != nil && saved.Token != "" {
			err = fmt.Errorf("%w\nThat is the cluster of `holdco login`; `holdco logout` forgets it", err)
		}
		return client, err
	}
	var first error
	for _, kind := range []string{"dev", "server"} {
		dir := node.DefaultDir(kind)
		if state, err := node.Read(dir); err == nil && !state.Member() {
			continue
		}
		client, err := api.Dial(cmd.Context(), api.Config{DataDir: dir})
		if err == nil {
			return client, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, cmp.Or(first, errors.New("no cluster is named, and none has run here; start one with `holdco dev`, "+
		"pass a server's --data-dir, or run `holdco login TOKEN`"))
}

// connected calls run with a client. A command checks its flags and files first, so that a wrong call
// is told as one whether or not a cluster is up.
func connected(cmd *cobra.Command, run func(*api.Client) error) error {
	client, err := connect(cmd)
	if err != nil {
		return err
	}
	defer client.Close()
	countFromClusterTime(cmd, client)
	return run(client)
}

// withClient turns a function of a client into a command's RunE.
func withClient(run func(cmd *cobra.Command, client *api.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		return connected(cmd, func(client *api.Client) error { return run(cmd, client, args) })
	}
}
