package openstack

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

// Nova's limits, in characters or items.
const (
	maxTagLength   = 60
	maxTags        = 50
	maxTextLength  = 255 // a name, a metadata key or a metadata value
	usualMetadata  = 128 // the default quota of metadata items
	maxVolumeGiB   = 1 << 20
	poolTagPrefix  = cloud.PoolMark + ":"
	maxPoolNameLen = maxTagLength - len(poolTagPrefix)
)

// roomForMarks is in metadata items. Each field of cloud.Marks is one, the mark that people set included.
var roomForMarks = reflect.TypeFor[cloud.Marks]().NumField()

// serverSpec is the driver's part of a policy.
type serverSpec struct {
	imageID, imageName       string
	flavorIDs, flavorNames   []string
	networkIDs, networkNames []string
	networkID, networkName   string
	zones                    []string
	tags                     []string
	metadata                 map[string]string
	serverGroup              string
	externalNetwork          string
	keyName                  string
	configDrive              bool
	volumeGiB                int
	volumeType               string
	dataVolumes              []volumeSpec
	overrides                overridable
}

// Keys implements cloud.ServerSpec.
// FullSizeName returns the text, as flavors have no short names.
func (*serverSpec) FullSizeName(text string) string { return text }

func (s *serverSpec) Keys() []setting.Key {
	return append([]setting.Key{
		{Name: "image_name", Field: setting.Text(&s.imageName), Idea: setting.IdeaImageName,
			Doc: "The image to boot. It is looked up for each scale-out, so a new image under the same name is picked up."},
		{Name: "image_id", Field: setting.Text(&s.imageID), Idea: setting.IdeaImageID,
			Doc: "The image's ID, which wins over image_name."},
		{Name: "flavor_name", Field: setting.List(&s.flavorNames), Idea: setting.IdeaSize,
			Doc: "Flavors in order of preference, by name or by a pattern such as `SCS-*V-*`. The next is tried when no zone has room for one."},
		{Name: "flavor_id", Field: setting.List(&s.flavorIDs),
			Doc: "Flavors by ID, in order of preference. It wins over flavor_name."},
		{Name: "network_names", Field: setting.List(&s.networkNames), Idea: setting.IdeaNetworks,
			Doc: "Networks to connect, in order. With no network key, Nova uses the project's only network."},
		{Name: "network_ids", Field: setting.List(&s.networkIDs), Doc: "Networks by ID. It wins over every other network key."},
		{Name: "network_id", Field: setting.Text(&s.networkID), Doc: "One network by ID, used if neither list is set."},
		{Name: "network_name", Field: setting.Text(&s.networkName), Doc: "One network, used if no other network key is set."},
		{Name: "availability_zones", Aliases: []string{"availavility_zones"}, Field: setting.List(&s.zones), Idea: setting.IdeaZones,
			Doc: "The zones to launch in, each a name or ZONE:HOST. Without it, evenly_split_azs uses every zone but nova, and otherwise Nova chooses."},
		{Name: "tags", Field: setting.List(&s.tags), Doc: "Tags for each server, besides the pool's own."},
		{Name: "metadata", Field: setting.CustomList("list of key=value", s.parseMetadata), Idea: setting.IdeaLabels, Secret: true,
			Doc: "Metadata for each server."},
		{Name: "server_group_id", Field: setting.Text(&s.serverGroup), Idea: setting.IdeaSpread,
			Doc: "The server group, by ID or name, that each server joins."},
		{Name: "floatingip_pool_name", Field: setting.Text(&s.externalNetwork), Idea: setting.IdeaPublicIP,
			Doc: "The external network from which each server gets a floating IP, which is released with the server."},
		{Name: "key_name", Field: setting.Text(&s.keyName), Idea: setting.IdeaSSHKey,
			Doc: "The key pair to install. It must belong to the user that logs in."},
		{Name: "config_drive", Field: setting.Bool(&s.configDrive), Default: "false",
			Doc: "Also give user data on a config drive, for networks that have no metadata service."},
		{Name: "boot_volume_size", Field: setting.Int(&s.volumeGiB, 1, maxVolumeGiB), Idea: setting.IdeaDisk,
			Doc: "Boot from a new volume of this many GiB, which is deleted with the server."},
		{Name: "boot_volume_type", Field: setting.Text(&s.volumeType),
			Doc: "The boot volume's type. It needs boot_volume_size, and OpenStack Stein or later."},
		{Name: "data_volumes", Field: setting.CustomSequence("list of GIB or GIB:TYPE", s.parseDataVolumes),
			Doc: "Empty volumes that are made with each server and deleted with it. A type needs OpenStack Stein or later."},
	}, s.overrides.keys()...)
}

// parseMetadata only warns about items that os-nova dropped, so that its policies still run.
func (s *serverSpec) parseMetadata(items []string) error {
	s.metadata = map[string]string{}
	var remarks []string
	for i, item := range items {
		pair, err := setting.ParsePairs([]string{item})
		if err != nil {
			remarks = append(remarks, fmt.Sprintf("item %d is not key=value, and is left out", i+1))
		}
		for key, value := range pair {
			if _, repeated := s.metadata[key]; repeated {
				remarks = append(remarks, fmt.Sprintf("%q is set twice, and the last value counts", key))
			}
			s.metadata[key] = value
		}
	}
	if len(remarks) > 0 {
		return setting.Warning(strings.Join(remarks, "; ") + "; if a value holds the separator, set another value_separator")
	}
	return nil
}

// choice is the winner among rival keys.
type choice struct {
	key    string
	values []string
}

func choose(rivals ...choice) choice {
	for _, rival := range rivals {
		if len(rival.values) > 0 && rival.values[0] != "" {
			return rival
		}
	}
	return choice{}
}

func (s *serverSpec) flavors() choice {
	return choose(choice{"flavor_id", s.flavorIDs}, choice{"flavor_name", s.flavorNames})
}

func (s *serverSpec) networks() choice {
	return choose(choice{"network_ids", s.networkIDs}, choice{"network_names", s.networkNames},
		choice{"network_id", []string{s.networkID}}, choice{"network_name", []string{s.networkName}})
}

// Check implements cloud.ServerSpec.
func (s *serverSpec) Check(pool cloud.PoolSpec) setting.Problems {
	var problems setting.Problems
	if s.imageID == "" && s.imageName == "" {
		problems.Errorf("image_name", "", "an image is required; set image_name or image_id")
	}
	if s.flavors().key == "" {
		problems.Errorf("flavor_name", "", "a flavor is required; set flavor_name or flavor_id")
	}
	if s.volumeType != "" && s.volumeGiB == 0 {
		problems.Errorf("boot_volume_type", s.volumeType, "it needs a boot volume; set boot_volume_size too")
	}
	checkTagText(&problems, "pool_name", pool.Name, maxPoolNameLen)
	checkName(&problems, "name", pool.FixedName, maxTextLength)
	checkName(&problems, "name_prefix", pool.NamePrefix, maxTextLength-cloud.NameSuffixLength)
	s.checkZones(&problems)
	s.checkTags(&problems, pool)
	s.checkMetadata(&problems)
	return problems
}

func checkName(problems *setting.Problems, key, name string, limit int) {
	if utf8.RuneCountInString(name) > limit {
		problems.Errorf(key, name, "Nova's limit leaves room for %d characters; shorten it", limit)
	}
	if strings.ContainsFunc(name, unicode.IsControl) {
		problems.Errorf(key, name, "Nova refuses control characters here; remove them")
	}
}

func checkTagText(problems *setting.Problems, key, text string, limit int) {
	if utf8.RuneCountInString(text) > limit {
		problems.Errorf(key, text, "a Nova tag has room for %d characters of it; shorten it", limit)
	}
	if strings.ContainsAny(text, "/,") {
		problems.Errorf(key, text, `a Nova tag cannot hold "/" or ","; remove them`)
	}
	if strings.ContainsFunc(text, func(r rune) bool { return utf8.RuneLen(r) > 3 }) {
		problems.Warnf(key, text, "most clouds cannot store an emoji in a tag, and fail the create; remove it")
	}
}

// serverTags returns the pool's tag and the policy's.
func (s *serverSpec) serverTags(pool cloud.PoolSpec) []string {
	own := poolTagPrefix + pool.Name
	return append([]string{own}, slices.DeleteFunc(slices.Clone(s.tags), func(tag string) bool { return tag == own })...)
}

func (s *serverSpec) checkTags(problems *setting.Problems, pool cloud.PoolSpec) {
	tags := s.serverTags(pool)[1:]
	if len(tags) >= maxTags {
		problems.Errorf("tags", strings.Join(tags, ","), "Nova allows %d tags, and the pool takes one; keep %d at most", maxTags, maxTags-1)
	}
	for i, tag := range tags {
		checkTagText(problems, "tags", tag, maxTagLength)
		if strings.HasPrefix(strings.ToLower(tag), cloud.PoolMark+":") {
			problems.Errorf("tags", tag, "tags that begin with %q are the plugin's own; rename it", cloud.PoolMark+":")
		}
		if slices.ContainsFunc(tags[:i], func(earlier string) bool { return strings.EqualFold(earlier, tag) }) {
			problems.Errorf("tags", tag, "Nova fails on two tags that differ only in case; keep one")
		}
	}
}

var metadataKey = regexp.MustCompile(`^[a-zA-Z0-9_:. -]+$`)

func (s *serverSpec) checkMetadata(problems *setting.Problems) {
	for _, key := range slices.Sorted(maps.Keys(s.metadata)) {
		switch {
		case cloud.IsMark(key):
			problems.Errorf("metadata", key, "the plugin stores a mark under that key; rename it")
		case !metadataKey.MatchString(key) || len(key) > maxTextLength:
			problems.Errorf("metadata", key, `Nova takes keys of up to %d letters, digits, spaces and "-_:."; rename it`, maxTextLength)
		case utf8.RuneCountInString(s.metadata[key]) > maxTextLength:
			problems.Errorf("metadata", key, "Nova takes values of up to %d characters; shorten this key's", maxTextLength)
		}
	}
	// The limit is a quota, which a cloud may have raised.
	if room := usualMetadata - roomForMarks; len(s.metadata) > room {
		problems.Warnf("metadata", "", "most clouds allow %d items, the plugin's marks included; keep %d at most", usualMetadata, room)
	}
}
