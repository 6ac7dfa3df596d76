/* Process 1 of the emulated machine. Runs each program in /programs, reports on the
 * second serial port, and switches off. */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/io.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    /* The kernel passes on the words that it does not know, and then the programs' options. */
    for (; argc > 1 && argv[1][0] != '-'; argc--)
        argv++;
    mount("none", "/dev", "devtmpfs", 0, NULL);
    const int port = open("/dev/ttyS1", O_RDWR | O_NOCTTY);
    struct termios mode = {.c_cflag = CS8 | CLOCAL};
    cfsetospeed(&mode, B115200);
    tcsetattr(port, TCSANOW, &mode);
    dup2(port, STDOUT_FILENO);
    dup2(port, STDERR_FILENO);

    glob_t programs = {0};
    int status = glob("/programs/*", 0, NULL, &programs);
    for (size_t i = 0; status == 0 && i < programs.gl_pathc; i++) {
        argv[0] = programs.gl_pathv[i];
        if (fork() == 0) {
            execv(argv[0], argv);
            _exit(127);
        }
        if (wait(&status) < 0)
            status = -1;
    }
    dprintf(port, "\nguest status %d\n", status);
    tcdrain(port);

    const unsigned short shutdown_port = 0x8900;
    ioperm(shutdown_port, 1, 1);
    for (const char *letter = "Shutdown"; *letter; letter++)
        outb((unsigned char)*letter, shutdown_port);
    return status;
}
