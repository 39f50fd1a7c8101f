//go:build linux

// Package demo runs the scripted firms of `holdco demo` on a cluster in this process, and checks what they shipped.
// It runs on a user's machine.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"

	"holdco/agent"
	"holdco/agent/image"
	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/localcluster"
	"holdco/cmd/holdco/internal/remote"
	"holdco/internal/drivertable"
	"holdco/internal/lazyre"
	"holdco/internal/node"
	"holdco/internal/usageerror"
	"holdco/internal/yamlfile"
	"holdco/office"
	"holdco/office/spec"
	"holdco/office/specfile"
)

const (
	firmName = "harbor-light"
	maxFirms = 50
)

// Demo is one run of `holdco demo`. Set its first group of fields from the flags, and call Start.
type Demo struct {
	Firms           int
	Scenario, Image string
	Settings        node.Settings
	// Stderr receives the firms' steps and other progress, from several goroutines.
	Stderr io.Writer
	Log    *slog.Logger

	// Start sets the embedded Cluster, and also Dir, which is the cluster's data folder.
	localcluster.Cluster
	Dir     string
	tempDir string
}

// Start checks the flags and starts the cluster. Call Close even if Start fails. The cluster lives in a temporary folder unless the
// user passed --data-dir. HOLDCO_DATA_DIR is ignored, because it probably names a real cluster's folder.
func (d *Demo) Start(ctx context.Context, target remote.Target) error {
	built, err := d.checkFlags()
	if err != nil {
		return usageerror.Errorf("%w", err)
	}
	d.Dir = target.DataDir
	if !target.FromFlag {
		if d.Dir, err = os.MkdirTemp("", "holdco-demo-"); err != nil {
			return fmt.Errorf("%w; set TMPDIR to a folder that you may write to", err)
		}
		d.tempDir = d.Dir
	} else if state, err := node.Read(d.Dir); err != nil || state.Member() {
		return usageerror.Errorf("%s is in use as a data folder; give the demo an empty one, or leave out --data-dir", d.Dir)
	}
	config := localcluster.Config{Dir: d.Dir, Settings: d.Settings.Or(node.Settings{Name: "demo"}), Hosts: []string{"a", "b"}, Tied: true, Log: d.Log}
	if err := d.Cluster.Start(ctx, config); err != nil || built == nil {
		return err
	}
	_, err = remote.UploadImage(ctx, d.Client, "debian", built, d.Stderr)
	return err
}

// checkFlags returns the image to boot, or nil if the driver needs none.
func (d *Demo) checkFlags() (*image.Built, error) {
	if err := yamlfile.OneOf("--driver", d.Settings.Driver, drivertable.Names...); err != nil {
		return nil, err
	}
	if err := yamlfile.OneOf("--scenario", cmp.Or(d.Scenario, spec.NoScenario), spec.ScenarioNames()...); err != nil {
		return nil, err
	}
	switch vm := drivertable.Isolation(d.Settings.Driver) == "vm"; {
	case d.Firms < 1 || d.Firms > maxFirms:
		return nil, fmt.Errorf("--firms is from 1 to %d", maxFirms)
	case vm && d.Image == "":
		return nil, errors.New("a VM needs an image; make one with `holdco image build debian --output FOLDER`, and pass --image FOLDER")
	case !vm && d.Image != "":
		return nil, errors.New("--image is for --driver firecracker or qemu; the others run this machine's own programs")
	case !vm:
		return nil, nil
	}
	return image.Open(d.Image)
}

// RunFirms starts the firms, prints their steps as they happen, and returns the firms once all have ended.
func (d *Demo) RunFirms(ctx context.Context) ([]*api.Firm, error) {
	firms, errs := make([]*api.Firm, d.Firms), make([]error, d.Firms)
	var running sync.WaitGroup
	for i := range firms {
		firm, prefix := specfile.Demo(firmName), ""
		if d.Firms > 1 {
			firm.Name = fmt.Sprintf("%s-%0*d", firmName, len(fmt.Sprint(d.Firms)), i+1)
			prefix = firm.Name + "  "
		}
		if d.Scenario != "" {
			firm.Scenario = &api.ScenarioSpec{Name: d.Scenario}
		}
		if d.Image != "" {
			firm.Defaults.Isolation, firm.Defaults.Image, firm.Defaults.Memory = "vm", "debian", 512<<20
		}
		running.Go(func() {
			if _, errs[i] = d.Client.StartFirm(ctx, firm); errs[i] == nil {
				firms[i], errs[i] = remote.FollowFirm(ctx, d.Client, firm.Name, d.Stderr, prefix)
			}
		})
	}
	running.Wait()
	return firms, cmp.Or(errs...)
}

// Close stops the cluster, destroys its sandboxes, and removes its folder if that is temporary.
func (d *Demo) Close() error {
	err := d.Cluster.Close()
	for _, n := range d.Agents {
		if n.Drivers != nil {
			err = errors.Join(err, agent.DestroyAll(context.Background(), n.Folder, n.Drivers))
		}
	}
	return errors.Join(err, os.RemoveAll(d.tempDir))
}

var pageTitle = lazyre.New(`<title>([^<]{1,200})</title>`)

// Verify checks that each ended firm met its goal, that its site serves a page, and that its board pack is on its drive.
func (d *Demo) Verify(ctx context.Context, firms []*api.Firm) (err error) {
	for _, firm := range firms {
		if firm.GetOutcome() != office.OutcomeGoalMet {
			err = errors.Join(err, fmt.Errorf("%s ended as %s: %s", firm.GetName(), firm.GetOutcome(), firm.GetReason()))
		}
	}
	if err != nil {
		return err
	}
	fmt.Fprintln(d.Stderr)
	for _, firm := range firms {
		if err := errors.Join(d.visitSite(ctx, firm), d.findBoardPack(ctx, firm)); err != nil {
			return err
		}
	}
	return nil
}

func (d *Demo) visitSite(ctx context.Context, firm *api.Firm) error {
	site, err := url.Parse(firm.GetSiteUrl())
	if err != nil {
		return err
	}
	// The request goes to the port's address, because a DNS resolver may not know that *.localhost is this machine.
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+node.Local(d.Server.Ports.Site)+"/", nil)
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
	console.Note(d.Stderr, "%s answers %s with %q (%s).", site, response.Status, html.UnescapeString(string(title[1])), console.ByteSize(int64(len(page))))
	return nil
}

func (d *Demo) findBoardPack(ctx context.Context, firm *api.Firm) error {
	drive, err := d.Client.ListDrive(ctx, &api.Name{Name: firm.GetName()})
	if err != nil {
		return err
	}
	for _, file := range drive.GetFiles() {
		if file.GetPath() == firm.GetBoardPack() {
			console.Note(d.Stderr, "The board pack is on the drive: %s, by %s (%s).", file.GetPath(), file.GetAuthor(), console.ByteSize(file.GetBlob().GetSize()))
			return nil
		}
	}
	return fmt.Errorf("%s is not on the drive of %s", firm.GetBoardPack(), firm.GetName())
}
