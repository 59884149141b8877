#include "symbols/image.h"

#include <unistd.h>

#include "symbols/frame_rules.h"
#include "symbols/symbolizer.h"

int image__open(struct image **image, int fd, const char *path, const char *root,
                struct error *error)
{
    struct elf_file *elf;
    int result = elf_file__open_any_machine(&elf, fd, path, error);
    if (result) {
        close(fd);
        *image = NULL;
        return result;
    }
    *image = xmalloc(sizeof(**image));
    **image = (struct image){.path = xstrdup(path), .root = xstrdup(root), .fd = fd, .elf = elf};
    return 0;
}

void image__close(struct image *image)
{
    if (!image)
        return;
    symbolizer__free(image->symbolizer);
    frame_rules__free(image->frame_rules);
    elf_file__close(image->elf);
    close(image->fd);
    free(image->path);
    free(image->root);
    free(image);
}
