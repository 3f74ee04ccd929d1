package novasim

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
)

const maxMetadata = 128

var (
	tagPattern         = regexp.MustCompile(`^[^,/]{1,60}$`)
	metadataKeyPattern = regexp.MustCompile(`^[a-zA-Z0-9-_:. ]{1,255}$`)
	tooMuchMetadata    = novaError(http.StatusForbidden, fmt.Sprint("Maximum number of metadata items exceeds ", maxMetadata))
)

type createRequest struct {
	Server struct {
		Name, ImageRef, FlavorRef string
		Zone                      string `json:"availability_zone"`
		Networks                  json.RawMessage
		SecurityGroups            []struct{ Name string } `json:"security_groups"`
		Key                       string                  `json:"key_name"`
		ConfigDrive               bool                    `json:"config_drive"`
		UserData                  string                  `json:"user_data"`
		Tags                      []string
		Metadata                  map[string]string
		Disks                     []disk `json:"block_device_mapping_v2"`
	}
	Hints struct{ Group string } `json:"os:scheduler_hints"`
}

type disk struct {
	UUID        string
	BootIndex   int    `json:"boot_index"`
	Source      string `json:"source_type"`
	Destination string `json:"destination_type"`
	Size        int    `json:"volume_size"`
	Type        string `json:"volume_type"`
	Delete      bool   `json:"delete_on_termination"`
}

// invalidInput echoes the value, twice, as Nova's schema errors do.
func invalidInput(field string, value []byte) reply {
	return novaError(http.StatusBadRequest, fmt.Sprintf("Invalid input for field/attribute %s. Value: %s. '%[2]s' is not valid", field, value))
}

func validMetadata(metadata map[string]string) bool {
	for key, value := range metadata {
		if !metadataKeyPattern.MatchString(key) || utf8.RuneCountInString(value) > 255 {
			return false
		}
	}
	return true
}

func (s *Sim) createServer(r *http.Request) reply {
	var request createRequest
	if !s.decode(r, &request) {
		return invalidInput("server", readBody(r))
	}
	asked := request.Server
	v := &server{name: asked.Name, zone: asked.Zone, tags: asked.Tags, metadata: asked.Metadata,
		key: asked.Key, configDrive: asked.ConfigDrive, grouped: request.Hints.Group != ""}
	if refusal := checkSchema(r, request, v); refusal.status != 0 {
		return refusal
	}
	if strings.Contains(asked.Zone, ":") {
		if !s.forcedHosts {
			return novaError(http.StatusForbidden, "Policy doesn't allow os_compute_api:servers:create:forced_host to be performed.")
		}
		v.zone, _, _ = strings.Cut(asked.Zone, ":")
	}
	if complaint := s.lookUp(request, v); complaint != "" {
		return novaError(http.StatusBadRequest, complaint)
	}
	if v.flavor.disk == 0 && (len(v.disks) == 0 || !v.disks[0].Boot) {
		return novaError(http.StatusForbidden, "Only volume-backed servers are allowed for flavors with zero disk.")
	}
	if len(v.networks) == 0 {
		return novaError(http.StatusConflict, "Multiple possible networks found, use a Network ID to be more specific.")
	}
	if complaint := s.overQuota(v); complaint != "" {
		return novaError(http.StatusForbidden, complaint)
	}
	for i, tag := range v.tags {
		if !(&server{tags: v.tags[:i]}).lacksTag(tag) || strings.ContainsFunc(tag, func(r rune) bool { return utf8.RuneLen(r) > 3 }) {
			return novaError(http.StatusInternalServerError, "Unexpected API Error. <class 'oslo_db.exception.DBError'>")
		}
	}
	s.admit(v)
	s.build(v)
	return reply{status: http.StatusAccepted, body: object{"server": object{
		"id": v.id, "adminPass": "kV3tQ8pXw2Lm", "OS-DCF:diskConfig": "MANUAL", "security_groups": []object{{"name": v.groups[0]}},
		"links": []object{{"rel": "self", "href": s.url + computePath + "/servers/" + v.id}},
	}}}
}

// checkSchema returns the zero reply if all is well.
func checkSchema(r *http.Request, request createRequest, v *server) reply {
	asked, version := request.Server, microversion(r)
	typed := slices.ContainsFunc(asked.Disks, func(d disk) bool { return d.Type != "" })
	var err error
	v.userData, err = base64.StdEncoding.DecodeString(asked.UserData)
	switch {
	case err != nil || len(asked.UserData) > 65535:
		return invalidInput("user_data", []byte(asked.UserData))
	case asked.Networks == nil, asked.Tags != nil && version < 52, typed && version < 67:
		return invalidInput("server", readBody(r))
	case asked.Name == "" || utf8.RuneCountInString(asked.Name) > 255 || strings.TrimSpace(asked.Name) != asked.Name:
		return invalidInput("name", []byte(asked.Name))
	case len(asked.Tags) > 50 || slices.ContainsFunc(asked.Tags, func(tag string) bool { return !tagPattern.MatchString(tag) }):
		return invalidInput("tags", encode(asked.Tags))
	case !validMetadata(asked.Metadata):
		return invalidInput("metadata", encode(asked.Metadata))
	case len(asked.Metadata) > maxMetadata:
		return tooMuchMetadata
	}
	return reply{}
}

// lookUp fills in what the request refers to, or says what is wrong with it.
func (s *Sim) lookUp(request createRequest, v *server) (complaint string) {
	asked := request.Server
	var found bool
	if v.flavor, found = s.flavorByID(asked.FlavorRef); !found || v.flavor.disabled {
		return "Flavor " + asked.FlavorRef + " could not be found."
	}
	imageID, disk, complaint := readDisks(request, v)
	if complaint != "" {
		return complaint
	}
	switch v.image = s.image(imageID); {
	case v.image == nil:
		return "Image " + imageID + " could not be found."
	case v.image.Status != "active":
		return "Image " + imageID + " is not active."
	case disk > 0 && v.image.MinDisk > disk || v.image.MinRAM > v.flavor.ram:
		return "Flavor's disk or memory is too small for requested image."
	case v.zone != "" && !strings.Contains(asked.Zone, ":") && (!slices.Contains(zones, v.zone) || s.zoneFaults[v.zone] == cloudtest.ZoneUnavailable):
		return "The requested availability zone is not available"
	case v.key != "" && v.key != keyName:
		return "Invalid key_name provided."
	case v.grouped && request.Hints.Group != serverGroupID:
		return "Instance group " + request.Hints.Group + " could not be found."
	}
	for _, group := range asked.SecurityGroups {
		name, known := among(securityGroups, group.Name)
		if !known {
			return "Unable to find security_group with name or id '" + group.Name + "'"
		}
		v.groups = append(v.groups, name)
		v.namesGroups = len(v.groups) > 1 || group.Name != "default"
	}
	if len(v.groups) == 0 {
		v.groups = []string{"default"}
	}
	var wanted []struct{ UUID string }
	if string(asked.Networks) != `"auto"` && json.Unmarshal(asked.Networks, &wanted) != nil {
		return "Invalid input for field/attribute networks."
	}
	for _, n := range wanted {
		i := slices.IndexFunc(networks, func(known *network) bool { return idOf(known.name) == n.UUID && known != public })
		if i < 0 {
			return "Network " + n.UUID + " could not be found."
		}
		v.networks = append(v.networks, networks[i])
	}
	return ""
}

// readDisks notes the volumes to make, and returns the image and the size of the disk that it goes on.
func readDisks(request createRequest, v *server) (imageID string, gib int, complaint string) {
	const badSequence = "Block Device Mapping is Invalid: Boot sequence for the instance and image/block device mapping combination is not valid."
	asked := request.Server
	imageID, gib = asked.ImageRef, v.flavor.disk
	for i, d := range asked.Disks {
		typeName, known := among(volumeTypes, cmp.Or(d.Type, volumeTypes[0]))
		made := volume{Volume: Volume{Type: typeName, GiB: d.Size, Boot: i == 0}, keep: !d.Delete}
		switch kind := d.Source + " to " + d.Destination; {
		case !known:
			return "", 0, "Volume type " + d.Type + " could not be found."
		case i == 0 && d.BootIndex == 0 && kind == "image to local" && d.UUID == imageID:
		case i == 0 && d.BootIndex == 0 && kind == "image to volume" && d.Size > 0 && imageID == "":
			imageID, gib, v.disks = d.UUID, d.Size, append(v.disks, made)
		case i > 0 && d.BootIndex < 0 && kind == "blank to volume" && d.Size > 0:
			v.disks = append(v.disks, made)
		default:
			return "", 0, badSequence
		}
	}
	return imageID, gib, ""
}

// AllowForcedHosts lets the user write a zone as ZONE:HOST, as only an administrator may by default.
func (s *Sim) AllowForcedHosts() {
	defer s.lock()()
	s.forcedHosts = true
}
