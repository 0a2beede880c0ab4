(** The margin of a temporal requirement decides it, strict comparisons included. *)

From VerifiedBounds Require Export Runs.

(** Negation normal form. A comparison gives its difference at each sample, and a window runs from [a] to [b]
    samples ahead, both included. *)
Inductive formula :=
| Weak (d : nat -> R)
| Strict (d : nat -> R)
| And (p q : formula)
| Or (p q : formula)
| Always (a b : nat) (p : formula)
| Eventually (a b : nat) (p : formula)
| Until (a b : nat) (p q : formula)
| Release (a b : nat) (p q : formula).

(** The least margin over an empty window is [Top], and the greatest is [Bottom]. *)
Inductive extended := Bottom | Finite (m : R) | Top.

Definition meet (u v : extended) : extended :=
  match u, v with
  | Finite a, Finite b => Finite (Rmin a b)
  | Top, w | w, Top => w
  | _, _ => Bottom
  end.

Definition join (u v : extended) : extended :=
  match u, v with
  | Finite a, Finite b => Finite (Rmax a b)
  | Bottom, w | w, Bottom => w
  | _, _ => Top
  end.

Definition at_least (c : R) (u : extended) : Prop := match u with Bottom => False | Finite m => c <= m | Top => True end.
Definition at_most (c : R) (u : extended) : Prop := match u with Bottom => True | Finite m => m <= c | Top => False end.

Definition least_of (l : list nat) (m : nat -> extended) : extended := fold_right (fun j => meet (m j)) Top l.
Definition greatest_of (l : list nat) (m : nat -> extended) : extended := fold_right (fun j => join (m j)) Bottom l.

Section Requirements.
Variables (samples : nat) (delta : R).
Hypothesis delta_positive : 0 < delta.

Definition span (i j : nat) : list nat := seq i (j - i).

Lemma in_span i j k : In k (span i j) <-> (i <= k < j)%nat.
Proof. unfold span. rewrite in_seq. lia. Qed.

(** A window is cut off at the last sample, and may then be empty. *)
Definition in_window (i a b j : nat) : Prop := (i + a <= j <= i + b /\ j < samples)%nat.
Definition window (i a b : nat) : list nat := span (i + a) (Nat.min (S (i + b)) samples).

Lemma window_lists i a b j : In j (window i a b) <-> in_window i a b j.
Proof. unfold window, in_window. rewrite in_span. lia. Qed.

Fixpoint holds (f : formula) (i : nat) : Prop :=
  match f with
  | Weak d => 0 <= d i
  | Strict d => 0 < d i
  | And p q => holds p i /\ holds q i
  | Or p q => holds p i \/ holds q i
  | Always a b p => forall j, in_window i a b j -> holds p j
  | Eventually a b p => exists j, in_window i a b j /\ holds p j
  | Until a b p q => exists j, in_window i a b j /\ holds q j /\ forall k, (i <= k < j)%nat -> holds p k
  | Release a b p q => forall j, in_window i a b j -> holds q j \/ exists k, (i <= k < j)%nat /\ holds p k
  end.

Definition strict_margin (d : R) : R := d - Rmax 0 (delta - Rabs d).

Fixpoint margin (f : formula) (i : nat) : extended :=
  match f with
  | Weak d => Finite (d i)
  | Strict d => Finite (strict_margin (d i))
  | And p q => meet (margin p i) (margin q i)
  | Or p q => join (margin p i) (margin q i)
  | Always a b p => least_of (window i a b) (margin p)
  | Eventually a b p => greatest_of (window i a b) (margin p)
  | Until a b p q => greatest_of (window i a b) (fun j => meet (margin q j) (least_of (span i j) (margin p)))
  | Release a b p q => least_of (window i a b) (fun j => join (margin q j) (greatest_of (span i j) (margin p)))
  end.

(** Between [- delta] and 0, a margin says nothing. *)
Definition decides (m : extended) (P : Prop) : Prop := (at_least 0 m -> P) /\ (at_most (- delta) m -> ~ P).

Lemma strict_decides d : decides (Finite (strict_margin d)) (0 < d).
Proof. unfold decides, strict_margin, Rmax. simpl. destruct (Rle_dec _ _); split_Rabs; lra. Qed.

Lemma meet_decides u v P Q : decides u P -> decides v Q -> decides (meet u v) (P /\ Q).
Proof.
  unfold decides. destruct u as [|a|], v as [|b|]; simpl; try tauto.
  assert (0 <= Rmin a b -> 0 <= a /\ 0 <= b) by (unfold Rmin; destruct (Rle_dec _ _); lra).
  assert (Rmin a b <= - delta -> a <= - delta \/ b <= - delta) by (unfold Rmin; destruct (Rle_dec _ _); lra).
  tauto.
Qed.

Lemma join_decides u v P Q : decides u P -> decides v Q -> decides (join u v) (P \/ Q).
Proof.
  unfold decides. destruct u as [|a|], v as [|b|]; simpl; try tauto.
  assert (0 <= Rmax a b -> 0 <= a \/ 0 <= b) by (unfold Rmax; destruct (Rle_dec _ _); lra).
  assert (Rmax a b <= - delta -> a <= - delta /\ b <= - delta) by (unfold Rmax; destruct (Rle_dec _ _); lra).
  tauto.
Qed.

Lemma decides_same m P Q : decides m P -> (P <-> Q) -> decides m Q.
Proof. unfold decides. tauto. Qed.

Lemma least_decides l m (W P : nat -> Prop) : (forall j, In j l <-> W j) -> (forall j, decides (m j) (P j)) ->
  decides (least_of l m) (forall j, W j -> P j).
Proof.
  intros lists each. apply (decides_same _ (Forall P l)); [clear lists|].
  - induction l as [|j l IH]; [split; simpl; auto|].
    apply (decides_same _ _ _ (meet_decides _ _ _ _ (each j) IH)). symmetry. apply Forall_cons_iff.
  - rewrite Forall_forall. split; intros all j ?; apply all, lists; assumption.
Qed.

Lemma greatest_decides l m (W P : nat -> Prop) : (forall j, In j l <-> W j) -> (forall j, decides (m j) (P j)) ->
  decides (greatest_of l m) (exists j, W j /\ P j).
Proof.
  intros lists each. apply (decides_same _ (Exists P l)); [clear lists|].
  - induction l as [|j l IH]; [split; simpl; rewrite Exists_nil; tauto|].
    apply (decides_same _ _ _ (join_decides _ _ _ _ (each j) IH)). symmetry. apply Exists_cons.
  - rewrite Exists_exists. split; intros (j & member & ?); exists j; apply lists in member; auto.
Qed.

Theorem margin_sound f i :
  (at_least 0 (margin f i) -> holds f i) /\ (at_most (- delta) (margin f i) -> ~ holds f i).
Proof.
  change (decides (margin f i) (holds f i)). revert i. induction f; intros i; cbn [margin holds].
  - split; simpl; lra.
  - apply strict_decides.
  - apply meet_decides; auto.
  - apply join_decides; auto.
  - apply least_decides; [apply window_lists | auto].
  - apply greatest_decides; [apply window_lists | auto].
  - apply greatest_decides; [apply window_lists|]. intros j.
    apply meet_decides; [auto|]. apply least_decides; [apply in_span | auto].
  - apply least_decides; [apply window_lists|]. intros j.
    apply join_decides; [auto|]. apply greatest_decides; [apply in_span | auto].
Qed.

End Requirements.
