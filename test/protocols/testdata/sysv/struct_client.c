/* struct_client PORT QUEUE 0 TEXT, or PORT QUEUE 1: a classic client that writes
 * its whole struct, rubbish included, and prints whatever comes back. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
	struct { char mode; char qname[23]; int length; struct { long typ; char txt[8192]; } mesg; } request;
	struct sockaddr_in to = { .sin_family = AF_INET, .sin_port = htons(atoi(argv[1])), .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int s = socket(AF_INET, SOCK_STREAM, 0);
	char buffer[4096];
	ssize_t n;

	memset(&request, 0x5a, sizeof request);
	request.mode = argv[3][0];
	strcpy(request.qname, argv[2]);
	request.length = 0;
	if (argc > 4) {
		request.length = strlen(strcpy(request.mesg.txt, argv[4]));
		request.mesg.typ = 3;
	}
	if (connect(s, (struct sockaddr *)&to, sizeof to) < 0 || write(s, &request, sizeof request) != sizeof request) {
		perror("struct_client");
		return 1;
	}
	while (request.mode == '1' && (n = read(s, buffer, sizeof buffer)) > 0)
		fwrite(buffer, 1, n, stdout);
	return 0;
}
