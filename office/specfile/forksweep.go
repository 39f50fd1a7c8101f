package specfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
	"holdco/office/spec"
)

// This file reads the cells of a sweep that has `from`. Only the servers have the firm that is forked, so a cell holds what its runs
// change, as `holdco firm fork --set` sends that.

// originFile is the key `from` of a sweep file.
type originFile struct {
	Firm string `yaml:"firm"`
	At   string `yaml:"at"`
}

func (o *originFile) spec() *api.SweepOrigin {
	if o == nil {
		return nil
	}
	return &api.SweepOrigin{Firm: spec.Word(o.Firm), At: strings.TrimSpace(o.At)}
}

func setsOrigin(o yamlfile.Override) bool { return firstKey(o.Key) == "from" }

func (c cell) isFork() bool { return slices.ContainsFunc(c.overrides, setsOrigin) }

func (f *Sweep) readForks(cells []cell) error {
	var size spec.SweepSize
	base := newFirmBase("")
	for _, c := range cells {
		request, firm, err := readFork(base, c)
		if fault, ok := errors.AsType[*yamlfile.Error](err); ok {
			fault.Msg += fmt.Sprintf("%.300s", spec.InCell(f.Spec.Factors, c.labels))
		}
		if err != nil {
			return err
		}
		if err := size.Add(firm.Spec, firm.source.Weight()); err != nil {
			return err
		}
		f.Firms, f.Spec.Cells = append(f.Firms, firm), append(f.Spec.Cells, &api.CellSpec{Factors: c.labels, Fork: request})
	}
	return nil
}

// readFork returns what one cell changes, and the files that go with that.
func readFork(base *firmBase, c cell) (*api.ForkFirmRequest, *Firm, error) {
	var own struct {
		From originFile `yaml:"from"`
	}
	source, err := yamlfile.Parse("from", []byte("{}"), &own)
	if err == nil {
		err = source.Override(&own, lists.Filter(c.overrides, setsOrigin))
	}
	if err != nil {
		return nil, nil, err
	}
	request := &api.ForkFirmRequest{Name: own.From.spec().GetFirm(), At: own.From.spec().GetAt()}
	changes := slices.DeleteFunc(slices.Clone(c.overrides), setsOrigin)
	a, err := newAmendment(base, changes)
	if err != nil {
		return nil, nil, err
	}
	request.Set = lists.Map(changes, asSetting)
	if err := a.checkEmpty(); err != nil {
		return nil, nil, a.source.Locate(err)
	}
	if err := a.checkPromptsAreText(); err != nil {
		return nil, nil, a.source.Locate(err)
	}
	return request, &a.Firm, a.source.Locate(a.attach(request))
}

// asSetting writes an override as the KEY=VALUE that parseSettings reads.
func asSetting(o yamlfile.Override) string {
	text, isText := o.Value.Scalar()
	switch dot := strings.LastIndexByte(o.Key, '.'); {
	case !isText:
		return o.Key + "=" + o.Value.Flow()
	case dot > 0 && (text == "" || strings.ContainsAny(text[:1], "[{")): // Such a text would not be read as text.
		return o.Key[:dot] + "={" + o.Key[dot+1:] + ": " + o.Value.Flow() + "}"
	}
	return o.Key + "=" + text
}

// locateInForks adds the file and the line to a server's refusal that starts with a key, which either cell or the sweep's file has.
func (f *Sweep) locateInForks(cell *Firm, err error) error {
	message := status.Convert(err).Message()
	key, _, _ := strings.Cut(message, ": ")
	for ; cell != nil && key != ""; key = key[:max(strings.LastIndexByte(key, '.'), 0)] {
		if cell.source.Names(key) {
			return cell.source.Errorf(key, "%s", message)
		}
	}
	if key, _, _ := strings.Cut(message, ": "); f.source.Names(key) {
		return f.source.Errorf(key, "%s", message)
	}
	return err
}
