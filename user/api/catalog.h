/* The known libraries: the built-in descriptions and those that a user or a recording adds.
 * A built-in description is parsed only when a function is first asked of it. */
#pragma once

#include "api/model.h"
#include "base/error.h"

struct api_catalog;
struct api_library;

struct api_catalog *api_catalog__new(void);
void api_catalog__free(struct api_catalog *catalog);
void api_catalog__add_builtins(struct api_catalog *catalog);
/* Adds one library from untrusted text, which is copied. Errors start with "ORIGIN:LINE: ". */
int api_catalog__add_text(struct api_catalog *catalog, const char *origin, const char *text,
                          size_t size, struct api_library **added, struct error *error);
int api_catalog__add_file(struct api_catalog *catalog, const char *path, struct error *error);

/* Libraries that were added come before the built-in ones, and so win over them. */
size_t api_catalog__count(const struct api_catalog *catalog);
struct api_library *api_catalog__library(const struct api_catalog *catalog, size_t index);

const char *api_library__name(const struct api_library *library);
bool api_library__is_builtin(const struct api_library *library);
/* Text from which api_catalog__add_text makes the same library, for a recording to carry. */
const char *api_library__text(struct api_library *library, size_t *size);

/* Whether a file with this soname or base name is the library. */
bool api_library__matches_file(const struct api_library *library, const char *name);
/* Symbols whose definition shows that a file holds the library whatever its name, as an executable
 * holds a static runtime. The list ends with NULL. */
const char *const *api_library__signatures(const struct api_library *library, bool in_executable);
/* Its functions are the USDT probes of this provider, each named PROVIDER_PROBE; or NULL. */
const char *api_library__usdt_provider(const struct api_library *library);
/* It is never detected: the user has to ask for it by its name. */
bool api_library__is_on_request(const struct api_library *library);

/* The function behind an ELF symbol, or NULL if the symbol is no part of the library's API.
 * One that is newer than the description is raw. */
const struct api_function *api_library__function(struct api_library *library, const char *symbol);
/* The name of each prototype in turn, and then NULL. */
const char *api_library__declared_symbol(struct api_library *library, size_t index);
/* What is assumed of a function in no described library. */
const struct api_function *api_function__unknown(void);
