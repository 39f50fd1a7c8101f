package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/names"
	"holdco/internal/usageerror"
	"holdco/internal/wire"
	"holdco/policy/profilefile"
)

func profileCommand() *cobra.Command {
	return group("profile", "Keep profiles in the cluster, for --profile to name",
		&cobra.Command{
			Use:   "apply FILE",
			Short: "Store a profile, or replace the one of its name",
			Long: `Store a profile, together with all that it extends, or replace the one of its name.

Its name is its "name", or else its file's. Sandboxes that exist keep the profile
that they were made from.`,
			RunE: applyProfile,
		},
		listCommand("List stored profiles", callWithNoArgs((*api.Client).ListProfiles, showProfiles)),
		removeCommand("NAME", "Delete a stored profile", callWithName((*api.Client).DeleteProfile, showRemoved)),
	)
}

func applyProfile(cmd *cobra.Command, args []string) error {
	profile, err := profilefile.Load(args[0])
	if err != nil {
		return err
	}
	profile.Name = cmp.Or(profile.Name, names.From(strings.TrimSuffix(filepath.Base(args[0]), filepath.Ext(args[0])), "profile"))
	if err := names.Check("profile", profile.Name); err != nil {
		return usageerror.Errorf("%s: %w", args[0], err)
	}
	return connected(cmd, func(client *api.Client) error {
		earlier, getErr := client.GetProfile(cmd.Context(), &api.Name{Name: profile.Name})
		stored, err := client.ApplyProfile(cmd.Context(), profile)
		if err != nil {
			return err
		}
		if getErr == nil && !proto.Equal(earlier, stored) {
			note(cmd, "This replaces another profile of that name, which had %d rules. Sandboxes that were made from it keep it.", len(earlier.GetRules()))
		}
		return showLine(cmd, stored, "Stored profile %s.", profile.Name)
	})
}

func showProfiles(cmd *cobra.Command, reply *api.ListProfilesResponse) error {
	const none = "There are no profiles. Store one with `holdco profile apply FILE`."
	return showList(cmd, reply.Profiles, none, "PROFILE ISOLATION IMAGE RULES PERMITS", func(p *api.Profile) []string {
		return []string{p.Name, cmp.Or(p.Isolation, "vm"), cmp.Or(p.Image, wire.HostImage), fmt.Sprint(len(p.Rules)), strings.Join(p.Permit, ",")}
	})
}

// findProfile loads the profile that --profile names: the file of that name, or else the cluster's stored profile.
func findProfile(cmd *cobra.Command, value string) (*api.Profile, error) {
	if info, err := os.Stat(value); err == nil && !info.IsDir() || names.Check("profile", value) != nil {
		return profilefile.Load(value)
	}
	client, err := target(cmd).Connect(cmd.Context())
	if err != nil {
		return nil, usageerror.Errorf("there is no file %s, and no cluster to ask for a profile of that name: %w", value, err)
	}
	defer client.Close()
	profile, err := client.GetProfile(cmd.Context(), &api.Name{Name: value})
	if status.Code(err) == codes.NotFound {
		return nil, usageerror.Errorf("there is no file %s, and %w", value, err)
	}
	return profile, err
}
