package openstack

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/guard"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

// cloudEntry holds the values of one cloud, those under auth included, by name in lower case.
type cloudEntry map[string]string

// readCloud finds a cloud where the openstack command would, and lays secure.yaml over clouds.yaml.
func readCloud(name string, getenv func(string) string) (source, error) {
	folders, home := []string{"."}, getenv("HOME")
	if config := getenv("XDG_CONFIG_HOME"); config != "" {
		folders = append(folders, filepath.Join(config, "openstack"))
	}
	if home != "" {
		folders = append(folders, filepath.Join(home, ".config", "openstack"))
	}
	folders = append(folders, "/etc/openstack")

	cloudsPath := cmp.Or(setting.Clean(getenv("OS_CLIENT_CONFIG_FILE")), findFile("clouds", folders))
	if cloudsPath == "" {
		return source{}, fmt.Errorf("there is no clouds.yaml in %s; put one there, or set OS_CLIENT_CONFIG_FILE", strings.Join(folders, ", "))
	}
	securePath := cmp.Or(setting.Clean(getenv("OS_CLIENT_SECURE_FILE")),
		findFile("secure", append([]string{filepath.Dir(cloudsPath)}, folders...)))

	clouds := map[string]cloudEntry{}
	for _, path := range []string{cloudsPath, securePath} {
		if path == "" {
			continue
		}
		text, err := readText(path)
		if err != nil {
			return source{}, err
		}
		if err := cmp.Or(setting.CheckLayout(text), mergeClouds(clouds, text)); err != nil {
			return source{}, fmt.Errorf("%s: %w", path, err)
		}
	}
	if len(clouds) == 0 {
		return source{}, fmt.Errorf(`%s lists no cloud; put the entries under "clouds:"`, cloudsPath)
	}
	found, err := setting.Find("cloud", name, slices.Sorted(maps.Keys(clouds)), byName)
	if err != nil {
		return source{}, fmt.Errorf("%s: %w", cloudsPath, err)
	}
	entry := clouds[found]
	for _, key := range []string{"cacert", "cert", "key"} {
		if rest, ok := strings.CutPrefix(entry[key], "~/"); ok && home != "" {
			entry[key] = filepath.Join(home, rest)
		}
	}
	entry["region_name"] = cmp.Or(entry["region_name"], entry["regions"])
	return readSource(func(name string) string { return entry[name] }), nil
}

func findFile(base string, folders []string) string {
	for _, folder := range folders {
		for _, extension := range []string{".yaml", ".yml", ".json"} {
			path := filepath.Join(folder, base+extension)
			if _, err := os.Stat(path); err == nil {
				return path
			}
		}
	}
	return ""
}

var yamlLine = regexp.MustCompile(`^yaml: (?:unmarshal errors:\s+)?(line \d+):`)

// mergeClouds adds a file's entries to clouds. Its error gives only a line, because the parser's own
// messages quote the text, which may be a password.
func mergeClouds(clouds map[string]cloudEntry, text []byte) error {
	err := guard.Call(func() error {
		var file yaml.Node
		if err := yaml.Unmarshal(text, &file); err != nil {
			return err
		}
		return eachPair(&file, func(key string, entries *yaml.Node) error {
			if yamlKey(key) != "clouds" {
				return nil
			}
			return eachPair(entries, func(name string, entry *yaml.Node) error {
				if clouds[name] == nil {
					clouds[name] = cloudEntry{}
				}
				return clouds[name].merge(entry)
			})
		})
	})
	if err == nil {
		return nil
	}
	const mend = "check its indentation, repeated keys, and quotes round values with punctuation"
	if match := yamlLine.FindStringSubmatch(err.Error()); match != nil {
		return fmt.Errorf("it is not a valid clouds file near %s; %s", match[1], mend)
	}
	return errors.New("it is not a valid clouds file; " + mend)
}

func (e cloudEntry) merge(entry *yaml.Node) error {
	var auth yaml.Node
	err := eachPair(entry, func(key string, value *yaml.Node) error {
		switch yamlKey(key) {
		case "auth":
			auth = *value
		case "regions":
			e.setFirstRegion(value)
		default:
			e.set(key, value)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return eachPair(&auth, func(key string, value *yaml.Node) error { e.set(key, value); return nil })
}

// set keeps a scalar as it is written, so that a password of digits is not read as a number.
func (e cloudEntry) set(key string, value *yaml.Node) {
	var text string
	if value.Decode(&text) == nil && text != "" {
		e[yamlKey(key)] = text
	}
}

// setFirstRegion takes the default from a list whose items are names, or mappings with a name.
func (e cloudEntry) setFirstRegion(list *yaml.Node) {
	var regions []yaml.Node
	if list.Decode(&regions) != nil || len(regions) == 0 {
		return
	}
	var named struct{ Name yaml.Node }
	if regions[0].Decode(&named) != nil {
		named.Name = regions[0]
	}
	e.set("regions", &named.Name)
}

func eachPair(mapping *yaml.Node, visit func(key string, value *yaml.Node) error) error {
	var pairs map[string]yaml.Node
	if err := mapping.Decode(&pairs); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		if err := visit(key, new(pairs[key])); err != nil {
			return err
		}
	}
	return nil
}

func yamlKey(key string) string { return strings.ReplaceAll(strings.ToLower(key), "-", "_") }
