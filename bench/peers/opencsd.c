/* Prints how many instructions OpenCSD finds in the trace of one source.
 *
 *   opencsd TRACE [NAME=VALUE]... [FILE@ADDRESS]...
 *
 * The names are those of `settings`. `protocol` is etmv4, etmv3 or ptm, `profile` is a letter, and the rest are numbers.
 * Each FILE is mapped whole at its ADDRESS.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <opencsd/c_api/opencsd_c_api.h>

static char **settings;

static void require(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "opencsd: %s failed\n", what);
        exit(1);
    }
}

static const char *text(const char *name)
{
    size_t length = strlen(name);
    for (char **setting = settings; *setting; setting++)
        if (!strncmp(*setting, name, length) && (*setting)[length] == '=')
            return *setting + length + 1;
    return "0";
}

static uint32_t number(const char *name)
{
    return (uint32_t)strtoul(text(name), NULL, 0);
}

static const uint8_t *map(const char *path, uint32_t *size)
{
    struct stat status;
    int file = open(path, O_RDONLY);
    require(file >= 0 && !fstat(file, &status) && status.st_size <= UINT32_MAX, path);
    *size = (uint32_t)status.st_size;
    const uint8_t *bytes = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, file, 0);
    require(bytes != MAP_FAILED, path);
    return bytes;
}

static void add_decoder(dcd_tree_handle_t tree)
{
    ocsd_arch_version_t architecture = number("architecture") == 7 ? ARCH_V7 : ARCH_V8;
    char letter = *text("profile");
    ocsd_core_profile_t profile = letter == 'M' ? profile_CortexM : letter == 'R' ? profile_CortexR : profile_CortexA;
    uint32_t id = number("id");
    ocsd_etmv4_cfg etm4 = {
        .reg_idr0 = number("TRCIDR0"), .reg_idr1 = number("TRCIDR1"), .reg_idr2 = number("TRCIDR2"),
        .reg_idr8 = number("TRCIDR8"), .reg_configr = number("TRCCONFIGR"), .reg_traceidr = id,
        .arch_ver = architecture, .core_prof = profile,
    };
    ocsd_etmv3_cfg etm3 = {number("ETMIDR"), number("ETMCR"), number("ETMCCER"), id, architecture, profile};
    ocsd_ptm_cfg ptm = {number("ETMIDR"), number("ETMCR"), number("ETMCCER"), id, architecture, profile};

    const char *name = OCSD_BUILTIN_DCD_ETMV4I;
    const void *config = &etm4;
    if (!strcmp(text("protocol"), "etmv3"))
        name = OCSD_BUILTIN_DCD_ETMV3, config = &etm3;
    if (!strcmp(text("protocol"), "ptm"))
        name = OCSD_BUILTIN_DCD_PTM, config = &ptm;
    unsigned char given_id;
    require(!ocsd_dt_create_decoder(tree, name, OCSD_CREATE_FLG_FULL_DECODER, config, &given_id), name);
}

static ocsd_datapath_resp_t count(const void *total, const ocsd_trc_index_t offset, const uint8_t id,
                                  const ocsd_generic_trace_elem *element)
{
    (void)offset, (void)id;
    if (element->elem_type == OCSD_GEN_TRC_ELEM_INSTR_RANGE)
        /* For ETMv3 a range is one instruction, and some versions leave its count at 0. */
        *(uint64_t *)total += element->num_instr_range ? element->num_instr_range : 1;
    return OCSD_RESP_CONT;
}

int main(int argc, char **argv)
{
    require(argc > 2, "reading the arguments");
    settings = argv + 2;
    dcd_tree_handle_t tree = number("frames")
                                 ? ocsd_create_dcd_tree(OCSD_TRC_SRC_FRAME_FORMATTED, OCSD_DFRMTR_FRAME_MEM_ALIGN)
                                 : ocsd_create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0);
    require(tree != C_API_INVALID_TREE_HANDLE, "making the decode tree");
    add_decoder(tree);
    uint64_t instructions = 0;
    require(!ocsd_dt_set_gen_elem_outfn(tree, count, &instructions), "setting the callback");

    uint32_t size;
    for (char **setting = settings; *setting; setting++) {
        char *at = strrchr(*setting, '@');
        if (!at)
            continue;
        *at = 0;
        const uint8_t *code = map(*setting, &size);
        require(!ocsd_dt_add_buffer_mem_acc(tree, strtoull(at + 1, NULL, 0), OCSD_MEM_SPACE_ANY, code, size), *setting);
    }

    const uint8_t *trace = map(argv[1], &size);
    for (uint32_t offset = 0, taken = 0; offset < size; offset += taken) {
        ocsd_datapath_resp_t response =
            ocsd_dt_process_data(tree, OCSD_OP_DATA, offset, size - offset, trace + offset, &taken);
        require(OCSD_DATA_RESP_IS_CONT(response) && taken, "decoding");
    }
    require(OCSD_DATA_RESP_IS_CONT(ocsd_dt_process_data(tree, OCSD_OP_EOT, 0, 0, NULL, NULL)), "finishing");
    printf("%" PRIu64 "\n", instructions);
    return 0;
}
