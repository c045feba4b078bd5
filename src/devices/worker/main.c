/* gradcheck-worker LIBRARY PLUGIN: the process in which a plug-in runs.
 *
 * It is C and links to nothing, so that the plug-in loads before gradcheck's library does. The C++
 * runtime in the process is then the plug-in's, which may be newer than the system's. */

#include <dlfcn.h>
#include <stdio.h>
#include <sys/types.h>
#include <unistd.h>

int main(int count, char** arguments) {
    if (count != 3) {
        fputs("This is a worker process, which gradcheck starts by itself.\n", stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IONBF, 0);
    const pid_t worker = getpid();
    /* The loader opens it again, and reports any error. */
    dlopen(arguments[2], RTLD_NOW | RTLD_LOCAL);
    if (getpid() != worker) {
        _exit(0); /* The plug-in's constructor forked, and this is its child. */
    }

    void* library = dlopen(arguments[1], RTLD_LAZY | RTLD_LOCAL);
    int (*serve)(const char*) = NULL;
    if (library != NULL) {
        *(void**)&serve = dlsym(library, "gradcheck_serve_plugin");
    }
    if (serve == NULL) {
        fprintf(stderr, "%s\n", dlerror());
        return 2;
    }
    return serve(arguments[2]);
}
