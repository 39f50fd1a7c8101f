package main

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/cmd/holdco/internal/remote"
)

// target returns the data folder that the user named, by flag or in the environment.
func target(cmd *cobra.Command) remote.Target {
	flag, _ := cmd.Flags().GetString("data-dir") // The root command defines this flag for every command.
	return remote.Target{DataDir: cmp.Or(flag, os.Getenv("HOLDCO_DATA_DIR")), FromFlag: cmd.Flags().Changed("data-dir")}
}

// connected connects to the cluster and calls run. A command checks its flags and files before it calls connected, so that a
// usage error is reported whether or not a cluster is up.
func connected(cmd *cobra.Command, run func(*api.Client) error) error {
	client, err := target(cmd).Connect(cmd.Context())
	if err != nil {
		return err
	}
	defer client.Close()
	countFromClusterTime(cmd, client)
	return run(client)
}

// withClient returns a RunE that connects to the cluster and then calls run.
func withClient(run func(cmd *cobra.Command, client *api.Client, args []string) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		return connected(cmd, func(client *api.Client) error { return run(cmd, client, args) })
	}
}
