//go:build linux

package main

import (
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/internal/lazyre"
	"holdco/internal/node"
	"holdco/office/specfile"
)

const demoFirm = "harbor-light"

var pageTitle = lazyre.New(`<title>([^<]{1,200})</title>`)

// play starts the demo's firms, shows their steps as they happen, and returns them once all have ended.
func (d *demo) play(cmd *cobra.Command, cluster *embedded) ([]*api.Firm, error) {
	ctx, client := cmd.Context(), cluster.client
	held := boundary("vm")
	if offered, _ := cluster.agents[0].drivers.Report(); d.image == "" {
		held = describeDriver(offered[0])
	}
	printFields(cmd.ErrOrStderr(), []field{{"Cluster", "one server, and agents a and b, all on this machine"}, {"Model", scriptedNotice}, {"Boundary", held}, d.link})
	note(cmd, "")

	firms, errs := make([]*api.Firm, d.firms), make([]error, d.firms)
	out := &lockedWriter{w: cmd.ErrOrStderr()}
	var running sync.WaitGroup
	for i := range firms {
		spec, prefix := specfile.Demo(demoFirm), ""
		if d.firms > 1 {
			spec.Name = fmt.Sprintf("%s-%0*d", demoFirm, len(fmt.Sprint(d.firms)), i+1)
			prefix = spec.Name + "  "
		}
		if d.scenario != "" {
			spec.Scenario = &api.ScenarioSpec{Name: d.scenario}
		}
		if d.image != "" {
			spec.Defaults.Isolation, spec.Defaults.Image, spec.Defaults.Memory = "vm", "debian", 512<<20
		}
		running.Go(func() {
			if _, errs[i] = client.StartFirm(ctx, spec); errs[i] == nil {
				errs[i] = followSteps(ctx, client, spec.Name, out, prefix)
			}
			if errs[i] == nil {
				firms[i], errs[i] = client.GetFirm(ctx, &api.Name{Name: spec.Name})
			}
		})
	}
	running.Wait()
	for _, err := range errs {
		if err != nil {
			return nil, err
		}
	}
	return firms, nil
}

// report shows the ended firms, with what their sites and drives really hold.
func (d *demo) report(cmd *cobra.Command, cluster *embedded, firms []*api.Firm) error {
	err := show(cmd, map[string]any{"firms": firms}, func(w io.Writer) {
		for _, firm := range firms {
			fmt.Fprintln(w)
			printFirm(w, firm)
		}
	})
	if err := errors.Join(err, missedGoals(firms)); err != nil {
		return err
	}
	note(cmd, "")
	for _, firm := range firms {
		if err := errors.Join(visitSite(cmd, cluster, firm), findPack(cmd, cluster, firm)); err != nil {
			return err
		}
	}
	return nil
}

func visitSite(cmd *cobra.Command, cluster *embedded, firm *api.Firm) error {
	site, err := url.Parse(firm.GetSiteUrl())
	if err != nil {
		return err
	}
	// Browsers and curl know that *.localhost is this machine, but a resolver need not.
	request, err := http.NewRequestWithContext(cmd.Context(), http.MethodGet, "http://"+node.Local(cluster.server.ports.Site)+"/", nil)
	if err != nil {
		return err
	}
	request.Host = site.Host
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	title := pageTitle().FindSubmatch(page)
	if err != nil || response.StatusCode != http.StatusOK || title == nil {
		return errors.Join(fmt.Errorf("%s answers %s, and not with the firm's page", site, response.Status), err)
	}
	note(cmd, "%s answers %s with %q (%s).", site, response.Status, html.UnescapeString(string(title[1])), byteSize(int64(len(page))))
	return nil
}

func findPack(cmd *cobra.Command, cluster *embedded, firm *api.Firm) error {
	drive, err := cluster.client.ListDrive(cmd.Context(), &api.Name{Name: firm.GetName()})
	if err != nil {
		return err
	}
	for _, file := range drive.GetFiles() {
		if file.GetPath() == firm.GetBoardPack() {
			note(cmd, "The board pack is on the drive: %s, by %s (%s).", file.GetPath(), file.GetAuthor(), byteSize(file.GetBlob().GetSize()))
			return nil
		}
	}
	return fmt.Errorf("%s is not on the drive of %s", firm.GetBoardPack(), firm.GetName())
}

// lockedWriter lets several goroutines write whole lines.
type lockedWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lockedWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}
