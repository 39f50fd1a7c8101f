package ui

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"mime"
	"net/http"
	"path"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/paging"
)

const (
	// maxShown is how many bytes of a file a page shows.
	maxShown = 512 << 10
	// maxMarkdown is the largest file that is rendered as Markdown. A hostile document can take quadratic time.
	maxMarkdown = 128 << 10
)

var (
	spaces = []string{"board", "design", "engineering", "general", "product", "research", "security"}
	// pictures maps an image's extension to its content type. Images are shown in an img element, where not even an SVG can run a
	// script or load anything.
	pictures = map[string]string{".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".gif": "image/gif", ".webp": "image/webp", ".svg": "image/svg+xml"}
)

func drivePage(v *visit) (pageData, error) {
	drive, err := v.ListDrive(v.ctx, v.name())
	newest, counts := map[string]*api.DriveFile{}, map[string]int{}
	for _, file := range drive.GetFiles() {
		newest[file.GetPath()] = file
	}
	var files []*api.DriveFile
	for _, name := range slices.Sorted(maps.Keys(newest)) {
		space, _, _ := strings.Cut(name, "/")
		counts[space]++
		if cmp.Or(v.Query("space"), space) == space {
			files = append(files, newest[name])
		}
	}
	shown := paging.Cut(files, v.number("from"), pageSize)
	return pageData{"Spaces": spaces, "Counts": counts, "Files": shown, "Pager": v.byOffset("from", len(shown), len(files))}, err
}

// file returns the requested version of a drive file, or else its newest, and also all its versions, newest first.
func (v *visit) file() (*api.DriveFile, []*api.DriveFile, error) {
	drive, err := v.ListDrive(v.ctx, v.name())
	if err != nil {
		return nil, nil, err
	}
	v.Title = v.r.PathValue("path")
	versions := slices.DeleteFunc(drive.GetFiles(), func(f *api.DriveFile) bool { return f.GetPath() != v.Title })
	slices.Reverse(versions)
	asked := int32(v.number("version"))
	if at := slices.IndexFunc(versions, func(f *api.DriveFile) bool { return asked == 0 || f.GetVersion() == asked }); at >= 0 {
		return versions[at], versions, nil
	}
	return nil, nil, notFound("The drive has no such file, or no such version of it.")
}

func extensionOf(file *api.DriveFile) string { return strings.ToLower(path.Ext(file.GetPath())) }

func isMarkdown(file *api.DriveFile) bool {
	return slices.Contains([]string{".md", ".markdown"}, extensionOf(file)) && file.GetBlob().GetSize() <= maxMarkdown
}

// readStart downloads the first maxShown bytes of a file.
func (v *visit) readStart(file *api.DriveFile) ([]byte, error) {
	content, err := api.Download(v.ctx, v.EngineClient, file.GetBlob())
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(content, maxShown))
	return bytes.TrimPrefix(data, []byte("\uFEFF")), err
}

func filePage(v *visit) (pageData, error) {
	file, versions, err := v.file()
	if err != nil {
		return nil, err
	}
	shown := paging.Cut(versions, v.number("from"), pageSize)
	f := pageData{"File": file, "Versions": shown, "Pager": v.byOffset("from", len(shown), len(versions)), "Markdown": isMarkdown(file)}
	asSource := v.Query("as") == "source"
	if pictures[extensionOf(file)] != "" && !asSource {
		f["Picture"] = true
		return f, nil
	}
	data, err := v.readStart(file)
	switch {
	case err != nil:
	case bytes.IndexByte(data, 0) >= 0:
		f["Binary"] = true
	case isMarkdown(file) && !asSource:
		f["Rendered"], err = renderMarkdown(data)
	default:
		f["Text"], f["Cut"] = string(data), file.GetBlob().GetSize() > maxShown
	}
	return f, err
}

func slidesPage(v *visit) (pageData, error) {
	file, _, err := v.file()
	if err != nil || !isMarkdown(file) {
		return pageData{"File": file}, err
	}
	data, err := v.readStart(file)
	if err != nil {
		return nil, err
	}
	deck, err := slides(data)
	if len(deck) == 0 {
		return pageData{"File": file}, err
	}
	at := min(max(int(v.number("slide")), 1), len(deck))
	return pageData{"File": file, "Deck": deck, "Slide": deck[at-1], "At": at}, err
}

// download sends a drive file as an attachment, so that the browser never opens it as a page of the UI's origin.
func download(v *visit) error {
	file, _, err := v.file()
	if err != nil {
		return err
	}
	content, err := api.Download(v.ctx, v.EngineClient, file.GetBlob())
	if err != nil {
		return err
	}
	v.setDownloadHeaders(path.Base(file.GetPath()), pictures[extensionOf(file)])
	v.w.Header().Set("Content-Length", text(file.GetBlob().GetSize()))
	if _, err := io.Copy(v.w, content); err != nil {
		panic(http.ErrAbortHandler) // The status has been sent, so only a broken connection can show that the file is incomplete.
	}
	return nil
}

// setDownloadHeaders marks the response as a file to save.
func (v *visit) setDownloadHeaders(name, contentType string) {
	header := v.w.Header()
	header.Set("Content-Type", cmp.Or(contentType, "application/octet-stream"))
	header.Set("Content-Disposition", cmp.Or(mime.FormatMediaType("attachment", map[string]string{"filename": name}), "attachment"))
	header.Set("Content-Security-Policy", downloadPolicy)
}
