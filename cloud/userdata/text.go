package userdata

import (
	"bytes"
	"unicode/utf8"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

const cloudConfigHeader = "#cloud-config"

// headers are the beginnings by which cloud-init knows a format, in lower case.
var headers = []string{
	cloudConfigHeader, "#!", "#include", "#cloud-boothook", "#part-handler", "## template:", "content-type:", "mime-version:",
}

func isGzip(data []byte) bool { return bytes.HasPrefix(data, []byte{0x1f, 0x8b}) }

// normalise undoes what an editor did to a template. One that was gzipped by hand is left alone.
func normalise(content []byte) []byte {
	if isGzip(content) {
		return content
	}
	return setting.PlainText(content)
}

// normaliseIncluded does the same for an included file, unless it is binary and every byte counts.
func normaliseIncluded(content []byte) []byte {
	if !utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0 {
		return content
	}
	return setting.PlainText(content)
}

// trimBeforeHeader drops white space before a header, since a kernel wants #! in the first two bytes.
func trimBeforeHeader(data []byte) []byte {
	trimmed := bytes.TrimLeft(data, " \t\r\n\u00a0\ufeff")
	if headerOf(trimmed) != "" {
		return trimmed
	}
	return data
}

func headerOf(data []byte) string {
	for _, header := range headers {
		if len(data) >= len(header) && bytes.EqualFold(data[:len(header)], []byte(header)) {
			return header
		}
	}
	return ""
}
