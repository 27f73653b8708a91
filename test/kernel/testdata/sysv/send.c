/* send KEY: sends each record of standard input (a long type, a long length and
 * the data) with msgsnd. It knows nothing of Barge. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/msg.h>

int main(int argc, char **argv) {
	struct { long type; char text[8192]; } message;
	long length;
	int queue = argc == 2 ? msgget((key_t)strtol(argv[1], NULL, 0), 0666 | IPC_CREAT) : -1;

	while (fread(&message.type, sizeof(long), 1, stdin) == 1 && fread(&length, sizeof(long), 1, stdin) == 1) {
		if (fread(message.text, 1, length, stdin) != (size_t)length || msgsnd(queue, &message, length, 0) < 0) {
			perror("send");
			return 1;
		}
	}
	return 0;
}
