/* Puts a message with no library, and exits with 0 once it is on disk.
 *   cc -o put put.c && ./put 1414 ORDERS "two crates"
 */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* Reads a frame, which line feeds may precede and a NUL ends, and exits unless it has this command. */
static void expect(FILE *in, const char *command)
{
	char *frame = NULL;
	size_t size = 0;
	int ended = getdelim(&frame, &size, '\0', in) < 0;
	if (ended || strncmp(frame + strspn(frame, "\n"), command, strlen(command)) != 0) {
		fprintf(stderr, "%s\n", ended ? "the connection has ended" : frame);
		exit(1);
	}
	free(frame);
}

int main(int argc, char **argv)
{
	if (argc != 4) {
		fprintf(stderr, "usage: put PORT QUEUE TEXT\n");
		return 2;
	}
	struct sockaddr_in listener = {
		.sin_family = AF_INET, .sin_port = htons(atoi(argv[1])), .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
	};
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	if (connect(fd, (struct sockaddr *)&listener, sizeof listener) < 0) {
		perror("connect");
		return 1;
	}
	FILE *in = fdopen(fd, "r");
	dprintf(fd, "CONNECT\n\n%c", 0); /* version 1.0, which needs no escapes */
	expect(in, "CONNECTED");
	dprintf(fd, "SEND\ndestination:/queue/%s\npersistent:true\nreceipt:1\n\n%s%c", argv[2], argv[3], 0);
	expect(in, "RECEIPT");
	return 0;
}
