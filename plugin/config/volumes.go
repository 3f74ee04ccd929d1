package config

import (
	"errors"
	"regexp"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

// VolumePatterns names host volumes. The zero VolumePatterns names none.
type VolumePatterns struct{ names *regexp.Regexp }

// Match reports whether a volume is among them.
func (p VolumePatterns) Match(volume string) bool {
	return p.names != nil && p.names.MatchString(volume)
}

// volumePatterns takes brackets as text, unlike a shell, since a volume for each allocation is named like data[0].
func volumePatterns(dst *VolumePatterns) setting.Field {
	return setting.CustomList("list", func(items []string) (err error) {
		wildcards := strings.NewReplacer(`\*`, ".*", `\?`, ".")
		choices := make([]string, len(items))
		for i, item := range items {
			if strings.ContainsAny(item, " \t;\"'") || strings.HasPrefix(item, "[") {
				return errors.New(`write the volumes' names with commas between them, such as "docker-socket,cache-*"`)
			}
			if strings.HasPrefix(item, "/") {
				return errors.New(`write a volume's name, as in the client's host_volume block, and not its path`)
			}
			choices[i] = wildcards.Replace(regexp.QuoteMeta(item))
		}
		dst.names, err = regexp.Compile("^(?:" + strings.Join(choices, "|") + ")$")
		return err
	})
}
